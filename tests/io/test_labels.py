import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import dymag_ode as dm
from dymag_ode.datasets.labelled import labelled_graphs
from dymag_ode.datasets.target import encode_target

NAN = float("nan")


@pytest.fixture
def target(read, write):
    """A graph whose nodes have these cells as their target."""

    def target(cells, **options):
        nodes = write("nodes.tsv", "id\tvalue\n" + "".join(f"n{row}\t{cell}\n" for row, cell in enumerate(cells)))
        edges = "source,target\n" + "".join(f"n{row},n{row + 1}\n" for row in range(len(cells) - 1))
        return read(edges, nodes=nodes, target="value", **options)[0]

    return target


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["5.1", "ND", "ND", "n.d.", "7.5", "ND", "6.25"], [5.1, NAN, NAN, NAN, 7.5, NAN, 6.25]),
        (["5.1 ± 0.2", "6±1", "-7.5 +/- 0.1", "8"], [5.1, 6, -7.5, 8]),
        (["5,1 ± 0,2", "5,1 ± 0,2", "6,5 ± 1", "6,5 ± 1"], [5.1, 5.1, 6.5, 6.5]),
        (["5.1 nM", "6nM", "", "7.5 ± 1 nM"], [5.1, 6, NAN, 7.5]),
        (["5.1 kcal mol-1", "6 kcal mol-1"] * 2, [5.1, 6] * 2),
        (["5.1nM", "6.5nM"] * 2, [5.1, 6.5] * 2),
        (["12%", "50%", "7%"], [12, 50, 7]),
    ],
)
def test_measurements_are_numbers(target, cells, values):
    graph = target(cells)
    assert "classes" not in graph
    np.testing.assert_allclose(graph.y[:, 0], values, rtol=1e-6)


@pytest.mark.parametrize(
    ("cells", "odd"),
    [
        (["5.1", "<5", "<5", "<5"], "<5"),
        (["5.1", "inactive", "inactive", "inactive", "6.2"], "inactive"),
        (["5.1 nM", "6 µM", "7.5 nM"], "6 µM"),
    ],
)
def test_a_measurement_that_is_no_number_is_refused_until_it_is_left_out(target, cells, odd):
    with pytest.raises(dm.InputError, match="`unlabelled`"):
        target(cells)
    graph = target(cells, unlabelled=odd)
    assert graph.y_mask[:, 0].tolist() == [cell != odd for cell in cells]
    assert graph.y[0].item() == pytest.approx(5.1)


@pytest.mark.parametrize(
    "cells",
    [
        ["ND", "SD", "MN"],
        ["<5", ">5", "<5", ">5"],
        ["18-25", "26-40", "41-65"],
        ["1.1 Oxidases", "2.3 Lyases"] * 2,
        ["2D", "3D", "1A"],
        ["12345678901234567", "12345678901234568", "12345678901234567"],
    ],
)
def test_names_stay_classes_of_their_own(target, cells):
    graph = target(cells)
    assert [graph.classes[index] for index in graph.y] == cells


def test_codes_that_float32_would_merge_stay_apart(target):
    assert target(["100000001", "100000002"]).y[:, 0].tolist() == [100000001, 100000002]


def test_long_integers_stay_classes_of_their_own():
    described, values = encode_target(np.array([[10**16 + 1], [10**16], [10**16 + 1]]), ["y"])
    assert (described.classes, values.ravel().tolist()) == ((10**16, 10**16 + 1), [1, 0, 1])


def test_ten_thousand_classes_are_refused():
    graph = Data(edge_index=torch.tensor([[0], [1]]), y=torch.arange(10_000), num_nodes=10_000)
    with pytest.raises(dm.LimitError, match="10,000 classes"):
        labelled_graphs(graph, "ids")
    assert labelled_graphs(graph, "amounts", "regression").target.task == "regression"
