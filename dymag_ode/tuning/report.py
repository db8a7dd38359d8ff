"""What a study leaves for people: the best config, a table of trials, and one page that needs no network."""

from functools import partial
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import optuna
import pandas as pd
from optuna.trial import TrialState
from plotly import graph_objects as go
from plotly.offline import get_plotlyjs

from dymag_ode.config.overrides import format_yaml
from dymag_ode.files import atomic_path
from dymag_ode.io.output.frames import write_csv
from dymag_ode.metrics.core.registry import METRICS
from dymag_ode.tuning.trials import INTERRUPTED, Search, loss, ranked

_MEASURES = {
    "score": "validation score",
    "nfe": "evaluations",
    "seconds": "seconds",
    "error": "cross-check error",
}
# Plotly's own toolbar has a button that uploads the chart.
_TOOLS = {"displaylogo": False, "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]]}
_PAGE = Template("""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>$title</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 1100px; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.6em 0 .3em } p { margin: .3em 0 } .wide { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px } th, td { padding: .2em .7em; text-align: left }
tr { border-bottom: 1px solid #e2e6ec } pre { background: #f4f6f9; padding: 1em; overflow-x: auto }
</style>
<script>$library</script>
<h1>$title</h1>
$body
</html>
""")


def trial_table(study: optuna.Study) -> pd.DataFrame:
    """One row for each trial. A setting that did not apply is empty."""
    trials = study.get_trials(False)
    names = {TrialState.FAIL: "failed"}
    states = [
        "interrupted"
        if each.user_attrs.get("reason") == INTERRUPTED
        else names.get(each.state, each.state.name.lower())
        for each in trials
    ]
    results = pd.DataFrame([each.user_attrs for each in trials]).reindex(
        columns=[*_MEASURES, "route", "feature_seconds", "reason"]
    )
    params = pd.DataFrame([each.params for each in trials]).convert_dtypes()
    first = pd.DataFrame({"trial": [each.number for each in trials], "state": states})
    return pd.concat([first, params, results.astype({"score": float, "nfe": "Int64", "error": float})], axis=1)


def state_counts(table: pd.DataFrame) -> str:
    return ", ".join(f"{count} {state}" for state, count in table.state.value_counts().items())


def winner_lines(study: optuna.Study) -> dict[str, str]:
    """The winner's figures, each under a label that says which rows it comes from."""
    best = study.user_attrs["winner"]
    label, looks = METRICS[best["metric"]].label, best["looks"]
    bias = " (chose the winner, so optimistic)" * ("score" in (study.metric_names or ()))
    trial = study.get_trials(False)[best["trial"]]
    lines = {
        _MEASURES[name].capitalize(): _cell(trial.user_attrs[name])
        for name in study.metric_names or ()
        if name != "score"
    }
    pooled = ", pooled over the inner folds" * best.get("pooled", False)
    held_out, baseline = (
        "undefined, since their targets are all the same" if best[name] is None else f"{best[name]:.4g}"
        for name in ("held_out", "baseline")
    )
    lines |= {
        f"Validation {label}{pooled}{bias}": f"{best['validation']:.4g}",
        f"Held-out {label} ({best['held_out_rows']:,} rows that no trial saw)": held_out,
        f"Held-out {label} of the trivial baseline": baseline,
    }
    if count := best.get("separated_copies"):
        lines["Molecules whose copies the split separates, so the scores are too good"] = f"{count:,}"
    return lines | ({"Winners scored on those rows, as the study grew": str(looks)} if looks > 1 else {})


def write_outputs(folder: Path, study: optuna.Study, search: Search) -> None:
    best, table = study.user_attrs["winner"], trial_table(study)
    settings = format_yaml(search.loader.load(search.space.config(best["params"]))[0].plain())
    comment = (
        f"# Trial {best['trial']}, the best on {search.space.objectives[0]}. It was chosen on this data, so its run\n"
        "# scores a little high. For a figure to publish, run the config that has the search.\n"
    )
    write_csv(table, folder / "trials.csv")
    for name, text in (("best.yaml", comment + settings), ("report.html", _page(study, search, table))):
        with atomic_path(folder / name) as draft:
            draft.write_text(text, "utf-8")


def _page(study: optuna.Study, search: Search, table: pd.DataFrame) -> str:
    best = study.user_attrs["winner"]
    labels = _MEASURES | {"score": f"validation {METRICS[best['metric']].label}"}
    done = table[table.state == "complete"]
    configs = [
        search.space.config(trial.params)
        for trial in study.get_trials(False, [TrialState.COMPLETE])
        if trial.number in set(done.trial)
    ]
    done = done.assign(
        last_time=[config.features.time_values()[-1] for config in configs],
        field=[config.features.dynamics.name for config in configs],
        method=[config.features.solver.method for config in configs],
    )
    lines = "".join(f"<tr><th>{escape(key)}<td>{value}" for key, value in winner_lines(study).items())
    shown = table.drop(columns="feature_seconds").dropna(axis=1, how="all").map(_cell)
    shown.columns = [name.removeprefix("features.").replace(".", " ") for name in shown.columns]
    objectives, cost = search.space.objectives, "seconds" if "seconds" in search.space.objectives else "nfe"
    chosen = "\n".join(f"{key}: {_cell(value) or 'null'}" for key, value in best["params"].items())
    body = [
        f"<p>Trials: {state_counts(table)}. Objectives: {', '.join(objectives)}.</p>",
        f"<h2>The winner: trial {best['trial']}</h2><table>{lines}</table>",
        f"<pre>{escape(chosen)}</pre>",
        _section("Score against T", _over_time(done, labels, best)),
        _section("Cost against error", _with_front(done, cost, "error", labels, best)),
    ]
    if search.space.largest_sizes():
        body.append("<p>Smaller features were sliced from the largest, so trials show the cost of that one solve.</p>")
    if "score" in objectives and cost in objectives:
        higher = METRICS[best["metric"]].maximise
        body.append(_section("Cost against score", _with_front(done, cost, "score", labels, best, higher)))
    body.append(_section("Parameter importances", _importances(study, [labels[name] for name in objectives])))
    body.append(f"<p>Estimated from {len(done)} complete trials. Below about 50, read them as a rough guide.</p>")
    body.append(f'<h2>Trials</h2><div class="wide">{shown.to_html(index=False, border=0)}</div>')
    title = escape(f"Study on {search.dataset.name}")
    return _PAGE.substitute(title=title, library=get_plotlyjs(), body="\n".join(body))


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.4g}" if isinstance(value, float) and value % 1 else str(value).removesuffix(".0")


def _section(title: str, figure: go.Figure | str) -> str:
    """A figure, or the reason that there is none."""
    if isinstance(figure, str):
        return f"<h2>{title}</h2><p>{figure}</p>"
    figure.update_layout(template="plotly_white", height=400, margin={"t": 20, "b": 50}, showlegend=True)
    return f"<h2>{title}</h2>{figure.to_html(full_html=False, include_plotlyjs=False, config=_TOOLS)}"


def _scatter(done: pd.DataFrame, x: str, y: str, by: str, labels: dict[str, str], best: dict[str, Any]) -> go.Figure:
    figure = go.Figure(layout={"xaxis_title": labels[x], "yaxis_title": labels[y]})
    for name, rows in done.groupby(by):
        text = [f"trial {number}" for number in rows.trial]
        figure.add_scatter(
            x=rows[x].tolist(), y=rows[y].tolist(), text=text, name=escape(name), mode="markers", marker_size=9
        )
    rows = done[done.trial == best["trial"]]
    ring = {"symbol": "circle-open", "size": 18, "color": "black"}
    return figure.add_scatter(
        x=rows[x].tolist(), y=rows[y].tolist(), name="winner", mode="markers", marker=ring, hoverinfo="skip"
    )


def _over_time(done: pd.DataFrame, labels: dict[str, str], best: dict[str, Any]) -> go.Figure | str:
    if done.last_time.nunique() == 1:
        return f"Every complete trial ran to T = {done.last_time.iloc[0]:g}."
    return _scatter(done, "last_time", "score", "field", labels | {"last_time": "T"}, best)


def pareto_front(rows: pd.DataFrame, cost: str, measure: str, higher: bool = False) -> pd.DataFrame:
    """The rows that no other beats on both, the cheapest first."""
    rows = rows.sort_values([cost, measure], ascending=[True, not higher])
    losses = -rows[measure] if higher else rows[measure]
    return rows[losses < losses.cummin().shift(fill_value=float("inf"))]


def _with_front(
    done: pd.DataFrame, cost: str, measure: str, labels: dict[str, str], best: dict[str, Any], higher: bool = False
) -> go.Figure | str:
    rows = done.dropna(subset=measure)
    if rows.empty:
        return "No trial was cross-checked."
    figure, front = _scatter(rows, cost, measure, "method", labels, best), pareto_front(rows, cost, measure, higher)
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


def _importances(study: optuna.Study, labels: list[str]) -> go.Figure | str:
    figure = go.Figure(layout={"xaxis_title": "share of the importance", "yaxis_categoryorder": "total ascending"})
    for place, label in enumerate(labels):
        if len({trial.values[place] for trial in ranked(study)}) > 1:
            shares = optuna.importance.get_param_importances(study, target=partial(loss, study, place))
            figure.add_bar(y=list(map(escape, shares)), x=list(shares.values()), name=label, orientation="h")
    return figure if figure.data else "Too few trials differ to tell."
