import numpy as np
import pytest
import torch

import dymag_ode as dm
from tests.helpers import quick, rings_and_stars


@pytest.mark.parametrize(("data", "is_read"), [({}, False), ({"columns": "x"}, True)])
def test_a_column_of_x_that_copies_y_is_no_input_unless_asked_for(tmp_path, data, is_read):
    graphs = rings_and_stars(20)
    for graph in graphs:
        graph.x = torch.stack([5.0 * graph.y.expand(graph.num_nodes), torch.arange(graph.num_nodes) / 10], 1)
    config = quick(data=data, features={"signal": "x"}, training={"epochs": 2})
    run = dm.run(config, graphs=graphs, out=tmp_path / "run")
    assert ("Left out of x: column 0 of 2" in run.summary) != is_read
    model = dm.load(run.folder)
    before = model.estimates(graphs)
    for graph in graphs:
        graph.x[:, 0] = 1
    assert np.array_equal(model.estimates(graphs), before) != is_read
