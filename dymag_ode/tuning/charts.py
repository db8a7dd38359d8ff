"""Draw the charts of a study's report. Where there is nothing to draw, a sentence that says why takes their place."""

from functools import partial
from html import escape  # Plotly reads tags in its labels
from typing import Any

import optuna
import pandas as pd
from plotly import graph_objects as go

from dymag_ode.process import ignoring
from dymag_ode.tuning.trials import loss, ranked

type Chart = go.Figure | str


def _scatter(trials: pd.DataFrame, x: str, y: str, by: str, labels: dict[str, str], best: dict[str, Any]) -> go.Figure:
    """A point for each trial, coloured by the column `by`, with a ring around the winner."""
    figure = go.Figure(layout={"xaxis_title": labels[x], "yaxis_title": labels[y]})
    for name, rows in trials.groupby(by):
        text = [f"trial {number}" for number in rows.trial]
        figure.add_scatter(
            x=rows[x].tolist(), y=rows[y].tolist(), text=text, name=escape(name), mode="markers", marker_size=9
        )
    rows = trials[trials.trial == best["trial"]]
    ring = {"symbol": "circle-open", "size": 18, "color": "black"}
    return figure.add_scatter(
        x=rows[x].tolist(), y=rows[y].tolist(), name="winner", mode="markers", marker=ring, hoverinfo="skip"
    )


def score_against_time(trials: pd.DataFrame, labels: dict[str, str], best: dict[str, Any]) -> Chart:
    if trials.last_time.nunique() == 1:
        return f"Every complete trial ran to T = {trials.last_time.iloc[0]:g}."
    return _scatter(trials, "last_time", "score", "field", labels | {"last_time": "T"}, best)


def pareto_front(rows: pd.DataFrame, cost: str, measure: str, maximise: bool = False) -> pd.DataFrame:
    """The rows that no other beats on both, the cheapest first."""
    rows = rows.sort_values([cost, measure], ascending=[True, not maximise])
    losses = -rows[measure] if maximise else rows[measure]
    return rows[losses < losses.cummin().shift(fill_value=float("inf"))]


def cost_against(
    trials: pd.DataFrame, cost: str, measure: str, labels: dict[str, str], best: dict[str, Any], maximise: bool = False
) -> Chart:
    """The trials by their cost and another column, with the Pareto front."""
    rows = trials.dropna(subset=measure)
    if rows.empty:
        return "No trial was cross-checked."
    figure, front = _scatter(rows, cost, measure, "method", labels, best), pareto_front(rows, cost, measure, maximise)
    line = {"color": "gray", "shape": "hv", "dash": "dot"}
    figure.add_scatter(x=front[cost].tolist(), y=front[measure].tolist(), name="Pareto front", mode="lines", line=line)
    for update, name in ((figure.update_xaxes, cost), (figure.update_yaxes, measure)):
        if name != "score" and rows[name].max() > 3 * rows[name].min() > 0:
            update(
                type="log",
                exponentformat="power" if name == "error" else "SI",
                dtick=1 if rows[name].max() > 1e3 * rows[name].min() else "D2",
            )
    return figure


def importances(study: optuna.Study, labels: list[str]) -> Chart:
    figure = go.Figure(layout={"xaxis_title": "share of the importance", "yaxis_categoryorder": "total ascending"})
    for place, label in enumerate(labels):
        if len({trial.values[place] for trial in ranked(study)}) > 1:
            with ignoring(UserWarning, __name__):  # Optuna reminds its caller that the target must be a loss
                shares = optuna.importance.get_param_importances(study, target=partial(loss, study, place))
            figure.add_bar(y=list(map(escape, shares)), x=list(shares.values()), name=label, orientation="h")
    return figure if figure.data else "Too few trials differ to tell."
