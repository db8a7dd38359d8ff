"""The public function that reads a file or a folder as PyG graphs."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

from torch_geometric.data import Data

from dymag_ode.graph.options import GraphOptions, Symmetrize
from dymag_ode.io.options import Column, Columns, ReadOptions
from dymag_ode.io.reader import Reader
from dymag_ode.progress import messages
from dymag_ode.settings import given_settings, takes_settings


@takes_settings
def read_graphs(
    path: str | PathLike[str],
    *,
    format: str | None = None,
    encoding: str = "utf-8-sig",
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    header: bool | None = None,
    ends: Sequence[Column] | None = None,
    bipartite: bool | None = None,
    smiles: Column | None = None,
    id: Column | None = None,
    nodes: str | PathLike[str] | None = None,
    graphs: str | PathLike[str] | None = None,
    columns: Columns | None = (),
    target: Columns | None = (),
    unlabelled: str | int | Sequence[str | int] = (),
    split: Column | None = None,
    cutoff: float = 8.0,
    chains: str | Sequence[str] = (),
    model: int = 1,
    weight: str | None = "auto",
    directed: bool | None = None,
    symmetrize: Symmetrize | None = None,
    self_loops: bool = True,
    quiet: bool = False,
) -> list[Data]:
    """Read the graphs of a file or a folder: networks, molecules or proteins.

    A column is given by its name, in any letter case, or by its number from 1. Where an option is None, the file
    decides, and a file that leaves it open is refused with the option's name.

    Args:
        path: A file, which may be gzipped, or a folder.
        format: The format's name, such as `"edges"` or `"sdf"`. None goes by the file's ending and header.
        encoding: The encoding of text files.
        separator: The character between a table's columns. A space stands for any white space.
        decimal: The decimal mark, where numbers such as `1,234` leave it open.
        header: Whether an edge list's first row names its columns.
        ends: The two columns that hold an edge's nodes.
        bipartite: Whether those two columns hold different kinds of node, each with its own ids.
        smiles: The column that holds SMILES.
        id: The column of ids in a table of nodes, graphs or molecules.
        nodes: A table with one row for each node, joined by id.
        graphs: A table with one row for each graph, joined by id.
        columns: The node or atom attributes that make up `x`. By default all, less those that could leak the target.
        target: The column, or columns, that make up `y`.
        unlabelled: Values that stand for a missing target, such as -1.
        split: The column that puts each row in a split or fold.
        cutoff: Two residues of a protein are joined if their Cα atoms are this near, in Å.
        chains: The chains of a protein to read. By default all.
        model: Which model of a protein's file to read, from 1.
        weight: The column of edge weights. `"auto"` looks for the usual names, and None ignores weights.
        directed: True keeps every arc one-way, and False mirrors them. None follows what the file says.
        symmetrize: How to combine the weights of an edge that is given in both directions.
        self_loops: False drops every arc from a node to itself.
        quiet: Do not print what was understood to stderr.

    Returns:
        A PyG `Data` for each graph, with a `graph_id` and `edge_index` `[2, arcs]`, in which an undirected edge is two
            arcs. Where the file has them, it also has `edge_weight` `[arcs]`, `x` `[nodes, columns]`, `node_id`, and
            `y` with a row for the graph or for each node. `x_columns` and `y_columns` hold the columns' names,
            between tabs. A molecule that could not be parsed keeps its place, with no nodes and the reason in
            `failure`.

    Raises:
        InputError: The file is missing, malformed or ambiguous.
        SettingError: A keyword is unknown, or its value is not allowed.
        LimitError: The file is too large to read.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("friends.csv").write_text("source,target,weight\\nAda,Ben,2\\nBen,Cy,1\\n")
        >>> (graph,) = dm.read_graphs("friends.csv", quiet=True)
        >>> graph.node_id, graph.edge_weight
        (['Ada', 'Ben', 'Cy'], tensor([2., 2., 1., 1.]))
    """
    reader = Reader(path, given_settings(ReadOptions), given_settings(GraphOptions))
    found = reader.graphs(clean=True)
    names = {"x_columns": reader.signals, "y_columns": reader.labels.names if reader.labels else ()}
    # One string each, which PyG takes for no node or edge attribute.
    shared: dict[str, Any] = {key: "\t".join(each) for key, each in names.items() if each}
    shared |= {"directed": True} if reader.graph_options.directed else {}
    for graph in found if shared else ():
        graph._store._mapping.update(shared)
    messages(quiet)(str(reader.summary))
    return found
