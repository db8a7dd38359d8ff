import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dymag_ode as dm
from dymag_ode.features.options import FeatureOptions

GRAPHS = [make(size) for size in range(6, 15) for make in (nx.cycle_graph, nx.star_graph)]


def test_a_grid_search_tunes_it_inside_a_pipeline():
    pipeline = make_pipeline(dm.DymagTransformer(times=2), StandardScaler(), LogisticRegression())
    grid = {"dymagtransformer__dynamics": ["heat", dm.Wave(2.0)], "dymagtransformer__hops": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(GRAPHS, ["ring", "star"] * 9)
    assert pickle.loads(pickle.dumps(search)).predict([nx.star_graph(9), nx.cycle_graph(9)]).tolist() == [
        "star",
        "ring",
    ]


def test_rows_are_the_librarys_features_under_their_names():
    transformer = dm.DymagTransformer(["heat", "wave"], compress=False, times=2).set_output(transform="pandas")
    table, expected = transformer.fit_transform(GRAPHS), dm.graph_features(GRAPHS, "wave", times=2)
    np.testing.assert_allclose(table["wave_unit_t2_k3_m2_s3"], expected[:, 0, 1, 2, 1, 2], rtol=1e-5)
    compressed = clone(transformer).set_params(compress=True).fit_transform(GRAPHS)
    np.testing.assert_allclose(compressed["wave_unit_t2_k3_m2_s3"], np.log1p(table["wave_unit_t2_k3_m2_s3"] ** (1 / 6)))


def test_samples_may_be_nodes_of_one_graph():
    graph = nx.karate_club_graph()
    found = dm.DymagTransformer(graph=graph, compress=False).fit_transform(np.array([[5], [0], [33]]))
    np.testing.assert_allclose(found, dm.node_features(graph, "heat")[[5, 0, 33]].flatten(1), rtol=1e-3)


def test_samples_may_be_smiles():
    pytest.importorskip("rdkit")
    transformer = dm.DymagTransformer(signal="x", times=1).set_output(transform="pandas")
    table = transformer.fit_transform(pd.DataFrame({"smiles": ["CCO", "CCN"]}))
    assert (table["heat_O_t1_k1_m1_s1"] > 0).tolist() == [True, False]
    with pytest.raises(dm.InputError, match="Sample 1"):
        transformer.transform(["CC", "C1CC"])


def test_every_feature_keyword_is_a_parameter():
    assert set(FeatureOptions.model_fields) <= set(dm.DymagTransformer().get_params())


def test_one_graph_is_not_taken_for_a_list_of_samples():
    with pytest.raises(dm.InputError, match="list of samples"):
        dm.DymagTransformer().fit(nx.path_graph(3))


def test_context_has_its_own_columns():
    transformer = dm.DymagTransformer(context=True, compress=False, times=2, hops=2).set_output(transform="pandas")
    expected = dm.graph_features(GRAPHS, "heat", context=True, times=2, hops=2)[:, 0, 1, 2, 1, 0]
    np.testing.assert_allclose(transformer.fit_transform(GRAPHS)["heat_unit_t2_context_m2_s1"], expected, rtol=1e-5)
