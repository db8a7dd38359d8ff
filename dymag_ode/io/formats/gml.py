"""Read GML through NetworkX, also as igraph and other programs write it."""

import re

from dymag_ode.io.contents import FileContents
from dymag_ode.io.networks.from_networkx import from_networkx
from dymag_ode.io.registry import (
    Format,
    InputFile,
    register_format,
)
from dymag_ode.io.text import parsing

_GML_PAIR = re.compile(r'"[^"]*"|#.*|\b(graph)\s*\[|\b([A-Za-z]\w*)\s+([^\s\[\]"#]+)')
_GML_NUMBER = re.compile(r"[-+]?(?:[0-9]+|(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")


def _standard_gml(text: str) -> str:
    """With quotation marks around each bare value that GML has no form for, such as `1e-05`, `Inf` or a word.

    The graph is declared a multigraph, since NetworkX would otherwise refuse a repeated edge.
    """
    is_open = False

    def standard(match: re.Match[str]) -> str:
        nonlocal is_open
        graph, key, value = match.groups()
        if graph and not is_open:
            is_open = True
            return f"{match[0]} multigraph 1 "
        if key == "multigraph":
            return ""
        if key == "directed":
            value = {"true": "1", "false": "0"}.get(value.lower(), value)
        if not key:
            return match[0]
        return match[0][: match.start(3) - match.start()] + (value if _GML_NUMBER.fullmatch(value) else f'"{value}"')

    return _GML_PAIR.sub(standard, text)


@register_format("gml")
class Gml(Format):
    title = "GML"
    endings = (".gml",)
    signature = r"^graph\s*\[\s"

    def read(self, file: InputFile) -> FileContents:
        """Nodes go by their labels if each has its own, and otherwise by their ids."""
        import networkx as nx

        text, path, options = file.text, file.path, file.graph_options
        with parsing(path, "GML"):
            graph = nx.parse_gml(_standard_gml(text), label=None)
        labels = {node: str(label).strip() for node, label in graph.nodes(data="label", default="")}
        if len(set(labels.values()) - {""}) == len(graph):
            for record in graph.nodes.values():
                del record["label"]
            graph = nx.relabel_nodes(graph, labels)
        return from_networkx([graph], path, options)
