"""Read GraphML through NetworkX, also as yEd and Gephi write it."""

import re
from typing import Any
from xml.etree.ElementTree import Element

from dymag_ode.errors import InputError
from dymag_ode.io.contents import FileContents
from dymag_ode.io.networks.from_networkx import from_networkx
from dymag_ode.io.registry import (
    Format,
    InputFile,
    register_format,
)
from dymag_ode.io.text import parsing


def _parser() -> Any:
    import networkx as nx

    class Parser(nx.GraphMLReader):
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

    return Parser()


@register_format("graphml")
class GraphML(Format):
    title = "GraphML"
    endings = (".graphml", ".xml")
    signature = r"<graphml[\s>]"

    def read(self, file: InputFile) -> FileContents:
        text, path, options = file.text, file.path, file.graph_options
        # NetworkX finds no graph in a file without the namespace.
        text = re.sub(r"<graphml\s*>", '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">', text.strip(), count=1)
        with parsing(path, "GraphML"):
            graphs = list(_parser()(string=text))
        if not graphs:
            raise InputError(f"{path} holds no GraphML <graph> element. Export it again.")
        return from_networkx(graphs, path, options)
