"""Adding a format is one class: everything else learns of it from the registry."""

import gzip
import subprocess
import sys

import numpy as np
import pytest

import dymag_ode as dm
from dymag_ode.io.contents import FileContents, network
from dymag_ode.io.registry import FORMATS, Format, all_formats, register_format


@pytest.fixture
def walks():
    """A toy format: one line that names the nodes of a path."""

    @register_format("walk")
    class Walk(Format):
        title = "a walk"
        endings = (".walk",)
        signature = r"\AWALK "

        def read(self, file):
            ids = file.text.split()[1:]
            graph = network(ids, np.array([range(len(ids) - 1), range(1, len(ids))]), {})
            return FileContents(file.path, "network", [file.path.name], [graph].copy)

        def recognises(self, file):
            return file.text.startswith("STROLL ")

    yield
    del FORMATS.items["walk"]


def test_a_new_format_is_read_by_its_ending_its_name_or_its_text(walks, read, edges_of):
    for graphs in (
        read("WALK a b c", "one.walk"),
        read(gzip.compress(b"WALK a b c"), "one.WALK.gz"),
        read("WALK a b c", "one.txt", format="walk"),
        read("STROLL a b c", "one.txt"),
    ):
        assert (graphs[0].graph_id, edges_of(graphs[0])) == ("one", {("a", "b"): 1, ("b", "c"): 1})


def test_a_new_format_is_found_in_a_folder_and_joined_to_labels(walks, write):
    write("walks/long.walk", "WALK a b c")
    folder = write("walks/short.walk", "WALK a b").parent
    graphs = dm.read_graphs(folder, graphs=write("y.csv", "file,y\nshort.walk,0.5\nlong.walk,1.5\n"), target="y")
    assert [(graph.graph_id, graph.y.item()) for graph in graphs] == [("long", 1.5), ("short", 0.5)]


def test_a_new_format_is_named_in_messages(walks, read):
    with pytest.raises(dm.InputError, match=r"looks like a walk.*Set `format` to walk"):
        read("WALK a b c", "one.txt")
    with pytest.raises(dm.SettingError, match="Did you mean 'walk'"):
        read("WALK a b c", format="wakl")


def test_no_two_formats_share_an_ending():
    endings = [ending for each in all_formats().values() for ending in each.endings]
    assert len(endings) == len(set(endings))


def test_an_edge_list_needs_no_library_of_another_format(write):
    script = (
        "import sys, torch_geometric; before = set(sys.modules); import dymag_ode as dm; dm.read_graphs(sys.argv[1]);"
        "print({'rdkit', 'gemmi', 'networkx', 'scipy.io', 'scipy.spatial'} & (set(sys.modules) - before))"
    )
    command = [sys.executable, "-c", script, write("edges.csv", "source,target\na,b\n")]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "set()\n"
