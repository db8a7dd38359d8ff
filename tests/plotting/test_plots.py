import networkx as nx
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.linalg import expm
from torch_geometric.data import Batch
from typer.testing import CliRunner

import dymag_ode as dm
from dymag_ode.cli import main
from dymag_ode.features.options import FeatureOptions
from dymag_ode.graph.convert import as_graph
from dymag_ode.plotting import energy
from tests.helpers import from_networkx, quick, rings_and_stars


def heat(graph, time):
    return expm(-time * nx.normalized_laplacian_matrix(graph).toarray())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A path of named nodes, and random graphs that are labelled with their edge probability."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "path.csv").write_text("source,target\na,$b^$\n$b^$,c\nc,d\nfar,away\n")
    chances = [0.2, 0.8] * 10
    graphs = [nx.gnp_random_graph(15, chance, seed) for seed, chance in enumerate(chances)]
    (tmp_path / "random.g6").write_bytes(b"".join(map(nx.to_graph6_bytes, graphs)))
    (tmp_path / "p.csv").write_text("graph,p\n" + "".join(f"{place},{p}\n" for place, p in enumerate(chances, 1)))
    return tmp_path


@pytest.fixture
def labelled(folder):
    return lambda kind: dm.plot("random.g6", kind=kind, graphs="p.csv", target="p")


def test_energies_are_those_of_the_heat_kernel(monkeypatch):
    monkeypatch.setattr(energy, "_VALUES", 40)  # two columns to a solve
    graphs, sources = [nx.path_graph(4), nx.star_graph(4)], np.array([0, 1, 3, 4, 8])
    found = energy.energies(as_graph(graphs, FeatureOptions()), dm.Heat(), sources, np.array([0.5, 2]))
    expected = [(heat(nx.disjoint_union_all(graphs), time) ** 2).sum(0)[sources] for time in (0.5, 2)]
    np.testing.assert_allclose(found.T, expected, rtol=1e-4)


def test_denser_graphs_lose_their_heat_faster(labelled):
    axes = labelled("energy").axes[0]
    sparse, dense = (line.get_ydata() for line in axes.lines)
    assert [text.get_text() for text in axes.get_legend().texts] == ["0.2", "0.8"]
    assert sparse[0] == dense[0] == 1
    assert (dense[10:] < sparse[10:]).all()


def test_the_pca_colours_each_graph_by_its_label(labelled):
    dots = labelled("pca").axes[0].collections[0]
    _, colour = np.unique(dots.get_facecolors(), axis=0, return_inverse=True)
    first, second = sorted((dots.get_offsets()[colour.ravel() == each, 0] for each in (0, 1)), key=np.mean)
    assert len(first) == 10
    assert first.max() < second.min()


def test_a_strip_shows_the_response_to_the_chosen_node(folder):
    figure = dm.plot("path.csv", times=[1, 3], node="d")
    peaks = [f"peak {heat(nx.path_graph(4), time)[3].max():.2g}" for time in (1, 3)]
    assert [axes.get_xlabel() for axes in figure.axes[:2]] == peaks
    assert figure.get_suptitle() == "From node d of path (the nearest 4 of 6 nodes)"


@pytest.mark.parametrize(
    ("arguments", "name", "frames"),
    [
        ("path.csv", "spread.png", 1),
        ("path.csv --dynamics schrodinger --times 1,2,3 -o out.gif", "out.gif", 3),
        ("path.csv --kind lyapunov --times 20", "lyapunov.png", 1),
        ("path.csv --kind energy --node a", "energy.png", 1),
        ("path.csv --kind pca", "pca.png", 1),
    ],
)
def test_the_command_writes_a_picture(folder, arguments, name, frames):
    result = CliRunner().invoke(main, ["plot", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    with Image.open(name) as picture:
        assert picture.n_frames == frames
        assert np.asarray(picture.convert("L")).std() > 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("path.csv --node FAR", "such as far"),
        ("random.g6 --graph 99", "no graph '99'"),
        ("path.csv --kind pca -o out.gif", ".png, .svg, .pdf"),
    ],
)
def test_a_mistake_is_one_message(folder, arguments, message):
    result = CliRunner().invoke(main, ["plot", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == 1
    assert message in result.output


@pytest.mark.parametrize("form", [lambda graph: graph, from_networkx, nx.to_scipy_sparse_array])
def test_a_graph_in_memory_is_drawn_in_any_form(form):
    graph = nx.lollipop_graph(3, 3)
    figure = dm.plot([form(nx.path_graph(2)), form(graph)], None, dm.Heat(diffusivity=2), graph=1, node=5, times=[1, 3])
    assert [axes.get_xlabel() for axes in figure.axes[:2]] == [f"peak {heat(graph, t)[5].max():.2g}" for t in (2, 6)]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_networkx_graph_keeps_its_names_and_positions():
    graph = nx.Graph([("a", "b"), ("b", "c")])
    nx.set_node_attributes(graph, {"a": (0, 0), "b": (5, 1), "c": (7, 3)}, "pos")
    figure = dm.plot(graph, node="c", times=[1])
    assert figure.get_suptitle() == "From node c of the graph"
    assert figure.axes[0].collections[-1].get_offsets().tolist() == [[7, 3]]


@pytest.mark.parametrize("options", [{}, {"graphs": "p.csv", "target": "p"}, {"graphs": "kinds.csv", "target": "kind"}])
def test_graphs_that_were_read_are_drawn_as_their_file_is(folder, options):
    (folder / "kinds.csv").write_text(
        "graph,kind\n" + "".join(f"{n + 1},{['low', 'high', ''][n % 3]}\n" for n in range(20))
    )
    file, memory = (
        dm.plot("random.g6", kind="energy", **options),
        dm.plot(dm.read_graphs("random.g6", **options), kind="energy"),
    )
    np.testing.assert_allclose(*([line.get_ydata() for line in each.axes[0].lines] for each in (file, memory)))
    if options:
        first, second = ([text.get_text() for text in each.axes[0].get_legend().texts] for each in (file, memory))
        assert first == second


def test_labels_come_from_the_attributes_of_graphs_or_nodes():
    def legend(*given, **options):
        return [text.get_text() for text in dm.plot(*given, times=2, **options).axes[0].get_legend().texts]

    assert legend(nx.karate_club_graph(), kind="pca", target="club") == ["Mr. Hi", "Officer"]
    batch = Batch.from_data_list(rings_and_stars(6, lambda kind, size: torch.tensor([kind + 3])))
    assert legend(batch, kind="energy") == ["3", "4"]


def test_an_animation_is_saved_and_its_last_frame_returned(folder):
    figure = dm.plot(nx.path_graph(4), "new/wave.gif", {"name": "wave", "speed": 2}, times=[1, 2])
    with Image.open("new/wave.gif") as picture:
        assert (picture.n_frames, figure.axes[0].get_title()) == (2, "wave, t = 2.00")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "enrgy"}, "Did you mean 'energy'"),
        ({"nodes": "nodes.csv"}, "in memory"),
        ({"target": "club"}, "not every graph has"),
        ({"node": 9}, "no node '9'"),
        ({"output": 3}, "name of a file"),
    ],
)
def test_a_mistake_in_python_is_explained(options, message):
    with pytest.raises(dm.DymagError, match=message):
        dm.plot(nx.path_graph(3), **options)


def test_an_explanation_is_drawn_with_the_effects_that_explain_finds(folder):
    dm.run(quick(training={"epochs": 3}), graphs=rings_and_stars(12), out="run")
    graph = nx.lollipop_graph(3, 2)
    nx.write_edgelist(graph, "lollipop.txt", data=False)
    found = dm.explain("run", graph)
    for data in (graph, "lollipop.txt"):
        nodes, times = dm.plot_explanation(dm.load("run"), data).axes[:2]
        np.testing.assert_allclose(np.sort(nodes.collections[-1].get_array()), np.sort(found.nodes))
        np.testing.assert_allclose([bar.get_height() for bar in times.patches], list(found.times.values()))
