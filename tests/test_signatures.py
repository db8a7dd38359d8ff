"""Public signatures show the settings that their groups declare, and behave as the groups do."""

import inspect

import networkx as nx
import pytest

import dymag_ode as dm
from dymag_ode.features.options import FeatureOptions
from dymag_ode.graph.options import READING, GraphOptions
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.io.options import ReadOptions

PATH = nx.path_graph(3)
ENTRY_POINTS = [
    (dm.node_features, FeatureOptions, [PATH]),
    (dm.edge_features, FeatureOptions, [PATH]),
    (dm.graph_features, FeatureOptions, [PATH]),
    (dm.AddDymagFeatures, FeatureOptions, []),
    (dm.DymagEncoder, FeatureOptions, []),
    (dm.solve, SolveOptions, [PATH, "heat", [1.0, 0.0, 0.0]]),
    (dm.lyapunov_exponent, GraphOptions, [PATH, "heat"]),
    (dm.Heat().on, GraphOptions, [PATH]),
    (dm.Sprott().couplings, GraphOptions, [PATH]),
    (dm.Solver, dm.Solver, []),
    (dm.read_graphs, ReadOptions, ["graph.csv"]),
    (dm.featurize, ReadOptions, ["graph.csv", "out.npz"]),
    (dm.featurize, FeatureOptions, ["graph.csv", "out.npz"]),
    (dm.plot, ReadOptions, ["graph.csv"]),
    (dm.plot, FeatureOptions, [PATH]),
]
each_entry_point = pytest.mark.parametrize(
    ("function", "group", "arguments"), ENTRY_POINTS, ids=[each[0].__name__ for each in ENTRY_POINTS]
)


@each_entry_point
def test_the_signature_has_every_setting_with_a_type_and_its_default(function, group, arguments):
    parameters = inspect.signature(function).parameters
    shown = {name: each.default for name, each in parameters.items() if name in group.model_fields}
    assert shown == {name: field.default for name, field in group.model_fields.items()}
    assert all(each.annotation is not each.empty and each.kind != each.VAR_KEYWORD for each in parameters.values())


@each_entry_point
def test_a_misspelt_keyword_gets_a_suggestion(function, group, arguments):
    name = next(iter(group.model_fields))
    with pytest.raises(dm.SettingError, match=f"Unknown setting '{name}n'. Did you mean '{name}'"):
        function(*arguments, **{f"{name}n": 1})


@each_entry_point
def test_each_setting_reaches_its_validation(function, group, arguments):
    for name in group.model_fields.keys() - {"signal", "velocity"}:  # those two are validated against the graph
        with pytest.raises(dm.SettingError, match=f"^{name}"):
            function(*arguments, **{name: object()})


def test_read_graphs_and_the_transformer_show_their_settings_too():
    shown = inspect.signature(dm.read_graphs).parameters
    assert [shown[name].default for name in READING] == [GraphOptions.model_fields[name].default for name in READING]
    defaults = dm.DymagTransformer().get_params()
    assert {name: defaults[name] for name in FeatureOptions.model_fields} == dict(FeatureOptions())
    with pytest.raises(dm.SettingError, match="Did you mean 'hops'"):
        dm.DymagTransformer(hop=2)


def test_the_settings_that_were_given_count_as_set_even_at_their_default():
    encoder = dm.DymagEncoder(times=10, hops=2)
    assert encoder.options.model_fields_set == {"times", "hops"}
    assert encoder.extra_repr() == "level='graph', times=10, hops=2"


def test_a_field_on_a_graph_takes_the_laplacian_by_position():
    with pytest.raises(dm.SettingError, match="laplacian cannot be 'other'"):
        dm.Heat().on(PATH, "other")


def test_a_subclass_passes_its_settings_on():
    class Short(dm.DymagEncoder):
        def __init__(self, width, **options):
            super().__init__("wave", times=width, **options)

    assert Short(2, hops=1).out_channels == 2 * 4 * 3
