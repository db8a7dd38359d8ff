import networkx as nx
import numpy as np
import pytest
from PIL import Image
from scipy.linalg import expm
from typer.testing import CliRunner

import dymag_ode as dm
from dymag_ode.cli import main
from dymag_ode.features.options import FeatureOptions
from dymag_ode.graph.convert import as_graph
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.reader import Reader
from dymag_ode.plotting import energy
from dymag_ode.plotting.plots import Plots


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
    return Plots(Reader("random.g6", ReadOptions(graphs="p.csv", target="p")), {"heat": dm.Heat()}, FeatureOptions())


def test_energies_are_those_of_the_heat_kernel(monkeypatch):
    monkeypatch.setattr(energy, "_VALUES", 40)  # two columns to a solve
    graphs, sources = [nx.path_graph(4), nx.star_graph(4)], np.array([0, 1, 3, 4, 8])
    found = energy.energies(as_graph(graphs, FeatureOptions()), dm.Heat(), sources, np.array([0.5, 2]))
    expected = [(heat(nx.disjoint_union_all(graphs), time) ** 2).sum(0)[sources] for time in (0.5, 2)]
    np.testing.assert_allclose(found.T, expected, rtol=1e-4)


def test_denser_graphs_lose_their_heat_faster(labelled):
    axes = labelled.energy().axes[0]
    sparse, dense = (line.get_ydata() for line in axes.lines)
    assert [text.get_text() for text in axes.get_legend().texts] == ["0.2", "0.8"]
    assert sparse[0] == dense[0] == 1
    assert (dense[10:] < sparse[10:]).all()


def test_the_pca_colours_each_graph_by_its_label(labelled):
    dots = labelled.pca().axes[0].collections[0]
    _, colour = np.unique(dots.get_facecolors(), axis=0, return_inverse=True)
    first, second = sorted((dots.get_offsets()[colour.ravel() == each, 0] for each in (0, 1)), key=np.mean)
    assert len(first) == 10
    assert first.max() < second.min()


def test_a_strip_shows_the_response_to_the_chosen_node(folder):
    figure = Plots(Reader("path.csv"), {"heat": dm.Heat()}, FeatureOptions(times=[1, 3]), node_id="d").spread()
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
