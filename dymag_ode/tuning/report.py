"""Write a study's results: the best config, a table of trials, and one HTML page that needs no network."""

from pathlib import Path
from typing import Any

import jinja2
import optuna
import pandas as pd
from markupsafe import Markup
from optuna.trial import TrialState
from plotly.offline import get_plotlyjs

from dymag_ode.config.overrides import format_yaml
from dymag_ode.files import atomic_path
from dymag_ode.io.output.frames import write_csv
from dymag_ode.metrics.core.registry import METRICS
from dymag_ode.tuning import charts
from dymag_ode.tuning.trials import Search, was_interrupted

_MEASURES = {
    "score": "validation score",
    "nfe": "evaluations",
    "seconds": "seconds",
    "error": "cross-check error",
}
# Plotly's own toolbar has a button that uploads the chart.
_TOOLBAR = {"displaylogo": False, "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]]}


def trial_table(study: optuna.Study) -> pd.DataFrame:
    """One row for each trial. A setting that did not apply is empty."""
    trials = study.get_trials(False)
    names = {TrialState.FAIL: "failed"}
    states = [
        "interrupted" if was_interrupted(each) else names.get(each.state, each.state.name.lower()) for each in trials
    ]
    results = pd.DataFrame([each.user_attrs for each in trials]).reindex(
        columns=[*_MEASURES, "route", "feature_seconds", "reason"]
    )
    params = pd.DataFrame([each.params for each in trials]).convert_dtypes()
    first = pd.DataFrame({"trial": [each.number for each in trials], "state": states})
    return pd.concat([first, params, results.astype({"score": float, "nfe": "Int64", "error": float})], axis=1)


def state_counts(table: pd.DataFrame) -> str:
    return ", ".join(f"{count} {state}" for state, count in table.state.value_counts().items())


def winner_settings(study: optuna.Study) -> dict[str, Any]:
    params = study.user_attrs["winner"]["params"]
    return {key: f"{value:.4g}" if isinstance(value, float) else value for key, value in params.items()}


def winner_scores(study: optuna.Study) -> dict[str, str]:
    """The winner's figures, each under a label that says which rows it comes from."""
    best = study.user_attrs["winner"]
    label, winners_scored = METRICS[best["metric"]].label, best["looks"]
    bias = " (chose the winner, so optimistic)" * ("score" in (study.metric_names or ()))
    trial = study.get_trials(False)[best["trial"]]
    lines = {
        _MEASURES[name].capitalize(): _readable(trial.user_attrs[name])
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
    return lines | (
        {"Winners scored on those rows, as the study grew": str(winners_scored)} if winners_scored > 1 else {}
    )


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


def _complete_trials(study: optuna.Study, search: Search, table: pd.DataFrame) -> pd.DataFrame:
    """The table's complete trials, each with its last time, field and method, whether searched or not."""
    complete, trials = table[table.state == "complete"], study.get_trials(False)
    configs = [search.space.config(trials[number].params).features for number in complete.trial]
    return complete.assign(
        last_time=[config.time_values()[-1] for config in configs],
        field=[config.dynamics.name for config in configs],
        method=[config.solver.method for config in configs],
    )


def _page(study: optuna.Study, search: Search, table: pd.DataFrame) -> str:
    best, objectives = study.user_attrs["winner"], search.space.objectives
    metric, complete = METRICS[best["metric"]], _complete_trials(study, search, table)
    labels = _MEASURES | {"score": f"validation {metric.label}"}
    cost = "seconds" if "seconds" in objectives else "nfe"
    cost_against_score = None
    if "score" in objectives and cost in objectives:
        cost_against_score = charts.cost_against(complete, cost, "score", labels, best, metric.maximise)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("dymag_ode", "tuning"),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"readable": _readable, "chart": _chart_html}
    return templates.get_template("report.html.jinja").render(
        data_name=search.dataset.name,
        plotly_script=get_plotlyjs(),
        state_counts=state_counts(table),
        objectives=objectives,
        winner=best,
        winner_scores=winner_scores(study),
        score_against_time=charts.score_against_time(complete, labels, best),
        cost_against_error=charts.cost_against(complete, cost, "error", labels, best),
        cost_against_score=cost_against_score,
        features_are_sliced=bool(search.space.largest_sizes()),
        importances=charts.importances(study, [labels[name] for name in objectives]),
        complete_count=len(complete),
        trials=table.drop(columns="feature_seconds").dropna(axis=1, how="all"),
    )


def _readable(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.4g}" if isinstance(value, float) and value % 1 else str(value).removesuffix(".0")


def _chart_html(chart: charts.Chart) -> Markup:
    if isinstance(chart, str):
        return Markup("<p>{}</p>").format(chart)
    chart.update_layout(template="plotly_white", height=400, margin={"t": 20, "b": 50}, showlegend=True)
    return Markup(chart.to_html(full_html=False, include_plotlyjs=False, config=_TOOLBAR))
