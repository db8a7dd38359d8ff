"""A commented first config for a user's file."""

import json
from typing import Any

from dymag_ode.config.sections import Config
from dymag_ode.datasets.own import may_be_classes
from dymag_ode.datasets.target import guess_task
from dymag_ode.io.reader import Reader
from dymag_ode.io.tables import joins
from dymag_ode.io.tables.table import Table, id_columns, plain

_TARGET_NAMES = {"target", "label", "class", "y"}
_MAX_CLASSES = 50


def _value(value: Any) -> str:
    """One line of YAML, whatever the text holds."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def _line(key: str, value: Any, comment: str) -> str:
    return f"{f'  {key}: {_value(value)}':34}  # {comment}"


def _tables(reader: Reader) -> list[Table]:
    source, options = reader.contents, reader.options
    tables = [*filter(None, [source.graph_table]), *(source.node_tables or ())[:1]]
    if options.graphs:
        tables.append(joins.graph_table(reader.ids, options.graphs, options, []))
    if options.nodes and reader.built:
        tables.append(joins.node_table(reader.built, reader.ids, options.nodes, options, [], False))
    return tables


def _candidates(reader: Reader) -> list[str]:
    """The columns that could be a target: numbers, or a few classes."""
    tables = [(each, {*id_columns(each.names), each.find(reader.options.split or "")}) for each in _tables(reader)]
    return [
        name
        for table, taken in tables
        for name in table.names
        if name not in taken
        and "smiles" not in plain(name)
        and (count := table.cells[name].nunique()) > 1
        and (table.numeric_share(name) > 0.5 or count <= min(_MAX_CLASSES, len(table.cells) // 2))
    ]


def starter_config(config: Config) -> tuple[str, str]:
    """The config's text, and what to do next. A target that is not given is filled in only if it is plain."""
    assert config.data.path is not None
    path, options, reading = config.data.path, config.data.reading(), config.features.reading()
    reader = Reader(path, options, reading)
    candidates = _candidates(reader)
    likely = [name for name in candidates if plain(name) in _TARGET_NAMES] or candidates
    if not (reader.labels and reader.labels.names) and len(likely) == 1 and not config.data.derived:
        reader = Reader(path, options.model_copy(update={"target": tuple(likely)}), reading)
    reader.graphs()
    labels = reader.labels if reader.labels and reader.labels.names else None

    summary = "".join(each if each.isprintable() or each == "\n" else " " for each in str(reader.summary))
    lines = [*(f"# {line}" for line in summary.split("\n")), "data:", f"  path: {_value(path)}"]
    given = config.data.model_dump(exclude_unset=True, exclude={"path", "target", "task"})
    lines += [f"  {key}: {_value(value)}" for key, value in given.items()]
    if config.data.derived:
        task, advice = config.data.task, f"It predicts {config.data.computed or config.data.edge_target}."
        lines.append(_line("task", task, "classification, multilabel or regression; null goes by the values"))
    elif labels:
        task = config.data.task or (
            "classification" if labels.classes or may_be_classes(labels.values) else guess_task(labels.values)
        )
        lines.append(
            _line("target", labels.names[0] if len(labels.names) == 1 else labels.names, "a column, or a list")
        )
        lines.append(_line("task", task, "classification, multilabel or regression"))
        advice = f"It predicts {', '.join(labels.names)}, as {task}."
    else:
        task, advice = None, "Set data.target in it first."
        lines.append(f"{'  target:':34}  # REQUIRED: the column to predict, or a list of them")
    if others := [name for name in candidates if not labels or name not in labels.names]:
        lines += ["  # Columns that could be a target:", *(f"  #   {_value(name)}" for name in others[:40])]
    elif not labels and not config.data.derived:
        lines.append("  # nodes: nodes.csv                # a table with an id, signals and a target for each node")
        lines.append("  # graphs: graphs.csv              # or one with an id and a target for each graph")
        lines.append("  # edge_target: COLUMN             # or a column of the edge list")

    molecules, features, training = (
        reader.contents.kind == "molecule",
        config.features,
        config.training,
    )
    lines += [
        "model:",
        _line("name", "auto", "a blend of what suits the data; or waveform_kernel, waveform_net, mlp, gin, ..."),
        "features:                           # for mlp, the paper's model",
        _line("dynamics", "sprott" if reading.directed else "wave", "`dymag-ode dynamics` lists the others"),
        _line("times", features.times, "snapshots at t = 1..T, or a list of times"),
        _line("hops", features.hops, "how far around each node to look"),
        *(f"  {key}: {_value(value)}" for key, value in reading.model_dump(exclude_defaults=True).items()),
        "training:",
        *([] if options.split else [_line("folds", training.folds, "of the cross-validation")]),
        _line("split", training.split, "stratified, given (by data.split)" + " or scaffold" * molecules),
        _line(
            "metric", "rmse" if task == "regression" else None, "or accuracy, roc_auc, pr_auc, mae, r2, spearman, ..."
        ),
        "# search:                           # for `dymag-ode tune`, or to tune inside each fold of a run",
        "#   model.name: [waveform_kernel, mlp]",
        "#   model.time_scale: {low: 0.5, high: 2.0, log: true}",
        "#   features.times: {low: 2, high: 20}",
    ]
    return "\n".join(lines) + "\n", f"{reader.summary}\n{advice}"
