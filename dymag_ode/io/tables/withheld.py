"""Take the columns that could leak the target out of x, and say why."""

from collections.abc import Sequence

import torch
from torch_geometric.data import Data

from dymag_ode.io.tables.labels import Labels
from dymag_ode.io.tables.leaks import drawing_columns, is_row_number, target_copies
from dymag_ode.io.tables.table import Table


def leaking_columns(
    graphs: Sequence[Data], signals: Sequence[str], table: Table | None, labels: Labels | None, is_graph_file: bool
) -> dict[str, str]:
    """Why each such column of x is left out, in the order of x. `table` is where the columns came from."""
    reasons = dict.fromkeys(drawing_columns(signals, is_graph_file), "part of a drawing")
    reasons |= {name: "row numbers" for name in signals if table and name in table.cells and is_row_number(table, name)}
    if labels and labels.names:
        x = torch.cat([graph.x for graph in graphs]).numpy()
        sizes = [graph.num_nodes for graph in graphs] if labels.level == "graph" else None
        for place in target_copies(x, labels.values, bool(labels.classes), sizes):
            reasons.setdefault(signals[place], "a copy of the target")
    return {name: reasons[name] for name in signals if name in reasons}


def withhold(graphs: Sequence[Data], signals: Sequence[str], withheld: Sequence[str]) -> list[str]:
    """Take columns out of x, and return those that stay. Columns named x and y still place the nodes, as `pos`.

    The others go to `withheld`, where a model that was trained on them finds them by name.
    """
    dropped = [place for place, name in enumerate(signals) if name in withheld]
    kept = [place for place, name in enumerate(signals) if name not in withheld]
    axes = [place for axis in "xy" for place, name in enumerate(signals) if name.casefold() == axis]
    for graph in graphs:
        if len(axes) == 2 and not set(axes) <= set(kept) and graph.pos is None:
            graph.pos = graph.x[:, axes]
        graph.withheld, graph.withheld_columns = graph.x[:, dropped], "\t".join(signals[place] for place in dropped)
        graph.x = graph.x[:, kept] if kept else None
    return [signals[place] for place in kept]


def left_out_note(reasons: dict[str, str]) -> str:
    groups: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        groups.setdefault(reason, []).append(name)
    listed = "; ".join(f"{', '.join(names)} ({reason})" for reason, names in groups.items())
    return f"Left out of x: {listed}. `columns` brings them back."
