"""The parts of the model waveform_kernel, each against a slow and plain reference."""

import networkx as nx
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import expit
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import laplacian_kernel

from dymag_ode.estimators.similarity import ridge
from dymag_ode.estimators.similarity.descriptions import Bins, Landmarks
from dymag_ode.estimators.similarity.snapshots import Flow, Snapshots
from dymag_ode.estimators.similarity.stacking import blend, calibration
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.options import GraphOptions

RANDOM = np.random.default_rng(0)
KERNEL, TARGETS = laplacian_kernel(RANDOM.normal(size=(30, 3))), RANDOM.normal(size=(30, 2))
GROUPS = RANDOM.integers(18, size=30)


def snapshots(values, sizes):
    return Snapshots([("wave", 0)], values[None], np.cumsum([0, *sizes]), np.zeros((1, 1, 1)), np.ones((1, 1, 1)))


def test_exact_residuals_are_those_of_refitting_without_each_group():
    for strength, found in zip(ridge.RIDGES, ridge.exact(KERNEL, TARGETS, GROUPS), strict=True):
        model, kernel = KernelRidge(alpha=strength + 1e-3, kernel="precomputed"), KERNEL + 100
        expected = model.fit(kernel, TARGETS).predict(kernel)
        np.testing.assert_allclose(KERNEL @ found.coefficients + found.intercept, expected, atol=1e-8)
        for out in (group == GROUPS for group in set(GROUPS)):
            guess = model.fit(kernel[~out][:, ~out], TARGETS[~out]).predict(kernel[out][:, ~out])
            np.testing.assert_allclose(found.residuals[out], TARGETS[out] - guess, atol=1e-8)


def test_low_rank_residuals_are_those_of_refitting_without_each_group_and_its_centres():
    def refitted(strength, rows, centres):
        factor = np.linalg.cholesky(KERNEL[np.ix_(centres, centres)] + 1e-3 * np.eye(len(centres)))
        table = np.linalg.solve(factor, KERNEL[centres]).T
        return Ridge(strength).fit(table[rows], TARGETS[rows]).predict(table)

    rows, centres = np.arange(2, 30), np.arange(12)
    solutions = ridge.low_rank(KERNEL[:, :12].astype(np.float32), TARGETS[rows], GROUPS[rows], rows)
    for strength, found in zip(ridge.RIDGES, solutions, strict=True):
        expected = refitted(strength, rows, centres)
        np.testing.assert_allclose(KERNEL[:, :12] @ found.coefficients + found.intercept, expected, atol=1e-4)
        for out in (GROUPS[rows] == group for group in set(GROUPS[rows])):
            guess = refitted(strength, rows[~out], np.setdiff1d(centres, rows[out]))
            np.testing.assert_allclose(found.residuals[out], (TARGETS - guess)[rows[out]], atol=1e-3)


@pytest.mark.parametrize("are_atoms", [True, False])
def test_attributes_flow_by_the_wave_and_the_heat_equation(are_atoms):
    graph, x = nx.lollipop_graph(4, 5), np.random.default_rng(0).random((9, 2))
    laplacian = (nx.laplacian_matrix(graph) / 2 if are_atoms else nx.normalized_laplacian_matrix(graph)).toarray()
    system = np.block([[np.zeros((9, 9)), np.eye(9)], [-laplacian, np.zeros((9, 9))]])
    flow = Flow([("wave", 0), ("wave", 10), ("heat", 1)], time_scale=2)
    found = flow.fit(as_graph(graph, GraphOptions()), x, are_atoms).values
    np.testing.assert_allclose(found, [x, expm(20 * system)[:9, :9] @ x, expm(-2 * laplacian) @ x], atol=1e-11)


def test_shared_bins_count_the_nodes_that_can_be_matched():
    kinds = [[0] * 5 + [1] * 5, [0] * 2 + [1] * 5 + [2] * 3, [2] * 10]
    sample, bins = snapshots(np.eye(3)[np.concatenate(kinds)], [10] * 3), Bins((0,), (20,), 200)
    bins.fit(sample, np.random.default_rng(0))
    bins.bits = np.array(2**20)  # so that hardly any two entries collide
    bits = np.unpackbits(bins(sample), 1).astype(int)
    np.testing.assert_allclose(bits @ bits.T / 200, [[10, 7, 0], [7, 10, 3], [0, 3, 10]], atol=0.1)


def test_landmarks_sum_a_gaussian_over_all_pairs_of_nodes():
    values = np.random.default_rng(0).normal(size=(40, 2))
    sample, landmarks = snapshots(values, [15, 25]), Landmarks((0,), 0.7, 40)
    landmarks.fit(sample, np.random.default_rng(0))
    first, second = landmarks(sample)
    assert first @ second == pytest.approx(np.exp(-0.7 * ((values[:15, None] - values[15:]) ** 2).sum(2)).sum(), 0.02)


def test_a_blend_finds_the_true_mix_and_takes_no_credit_for_chance():
    random = np.random.default_rng(0)
    scores = random.normal(size=(300, 1, 40))
    targets = np.where(random.random((300, 1)) < 0.1, np.nan, 0.7 * scores[..., 0] + 0.3 * scores[..., 1])
    np.testing.assert_allclose(blend(scores, targets, np.arange(300))[0], [0.7, 0.3, *[0] * 38], atol=0.01)
    noise = random.normal(size=(300, 1))
    assert np.square(blend(scores, noise, np.arange(300))[1] - noise).mean() > np.square(noise).mean()


def test_calibration_finds_the_true_odds():
    random = np.random.default_rng(0)
    scores = random.normal(size=(5000, 1))
    classes = (random.random((5000, 1)) < expit(3 * scores - 1)) == [False, True]
    slope, (absent, present) = calibration(scores * [0, 1], classes * 1.0)
    assert (slope, present - absent) == pytest.approx((3, -1), abs=0.15)
