"""GML, GraphML and Matrix Market as other programs write them, in the form that NetworkX and SciPy read rightly."""

import re
from typing import Any
from xml.etree.ElementTree import Element

import networkx as nx

_GML_PAIR = re.compile(r'"[^"]*"|#.*|\b(graph)\s*\[|\b([A-Za-z]\w*)\s+([^\s\[\]"#]+)')
_GML_NUMBER = re.compile(r"[-+]?(?:[0-9]+|(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")


def standard_gml(text: str) -> str:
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


def standard_mtx(text: str) -> bytes:
    """With Fortran's exponents, as in `1.5D+02` and `1.5-102`, written with an E.

    SciPy reads a number up to the first character that it does not expect, and drops the rest without a word.
    """
    banner, _, body = text.strip().partition("\n")
    entries = re.sub(rb"%.*", b"", body.encode()) + b"\n"
    if entries.translate(None, b"0123456789 \t\n.eE+-"):
        entries = re.sub(rb"(?<=[0-9.])[dD](?=[-+]?[0-9])", b"E", entries)
        if odd := re.search(rb"[^\s0-9.eE+-]", re.sub(rb"(?i)inf(inity)?|nan", b"0", entries)):
            line = odd.string.count(b"\n", 0, odd.start())
            raise ValueError(f"line {line + 2}, {body.splitlines()[line]!r:.60}, holds more than plain numbers")
    for sign in (b"-", b"+"):
        entries = re.sub(b"\\" + sign + rb"(?<=[0-9.].)", b"E" + sign, entries)
    # A file that declares whole numbers need not keep to them.
    return re.sub(r"(?i)\binteger\b", "real", banner).encode() + b"\n" + entries.lstrip()


class GraphMLReader(nx.GraphMLReader):
    """Also reads the graphs that are nested in nodes, and the defaults of keys that are for all elements."""

    def find_graphml_keys(self, graph_element: Element) -> Any:
        keys, defaults = super().find_graphml_keys(graph_element)
        for key in [key for key in defaults if keys[key]["for"] in (None, "all")]:
            users = [kind for kind in ("node", "edge") if self._uses(graph_element, kind, key)]
            for kind in users or ["edge"]:
                keys[f"{key} {kind}"], defaults[f"{key} {kind}"] = keys[key] | {"for": kind}, defaults[key]
        return keys, defaults

    def _uses(self, root: Element, kind: str, key: str) -> bool:
        return any(data.get("key") == key for data in root.iterfind(f".//{{*}}{kind}/{{*}}data"))

    def add_node(self, graph: nx.Graph, node: Element, keys: Any, defaults: Any) -> None:
        node.attrib.pop("yfiles.foldertype", None)  # NetworkX descends into yEd's open groups, and no others
        super().add_node(graph, node, keys, defaults)
        for nested in node.iterfind("{*}graph"):
            for member in nested.iterfind("{*}node"):
                self.add_node(graph, member, keys, defaults)
            for edge in nested.iterfind("{*}edge"):
                self.add_edge(graph, edge, keys)
