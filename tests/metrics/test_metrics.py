"""Each metric against its definition."""

import numpy as np
import pytest

from dymag_ode.datasets.target import Target
from dymag_ode.metrics.core.registry import suitable_metrics
from dymag_ode.metrics.core.scoring import score

BINARY = Target(task="classification", names=("y",), classes=("no", "yes"))
TRUTH = np.c_[[1, 1, 0, 1, 0, 0, 0, 0]] * 1.0
CHANCES = np.c_[[0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.2, 0.1]]  # 2 hits, 2 false alarms, 1 miss, 3 right refusals
EXPECTED = {
    "accuracy": 5 / 8,
    "balanced_accuracy": (2 / 3 + 3 / 5) / 2,
    "f1": 2 * 2 / (2 * 2 + 2 + 1),
    "mcc": (2 * 3 - 2 * 1) / (4 * 3 * 5 * 4) ** 0.5,
    "pr_auc": (1 + 1 + 3 / 5) / 3,
    "roc_auc": 13 / 15,
}


@pytest.mark.parametrize("name", EXPECTED)
def test_two_classes_score_as_one_label_does(name):
    assert score(name, BINARY, TRUTH, np.hstack([1 - CHANCES, CHANCES])) == pytest.approx(EXPECTED[name])
    labels, gap = Target(task="multilabel", names=("a", "b")), np.array([[np.nan]])
    truth, chances = np.block([[TRUTH, gap.repeat(8, 0)], [gap.repeat(8, 0), TRUTH]]), np.tile(CHANCES, (2, 2))
    assert score(name, labels, truth, chances) == pytest.approx(EXPECTED[name])


def test_a_task_gets_every_metric_that_suits_it():
    assert set(suitable_metrics(BINARY)) == EXPECTED.keys()


def test_spearman_sees_only_the_order():
    target, values = Target(task="regression", names=("y",)), np.c_[[1.0, 2, 3, 4, 5]]
    assert score("spearman", target, values, np.exp(np.c_[[1.0, 3, 2, 4, 5]])) == pytest.approx(1 - 6 * 2 / (5 * 24))


def test_several_classes_count_alike():
    target = Target(task="classification", names=("y",), classes=("a", "b", "c"))
    truth, said = np.c_[[0.0, 0, 0, 0, 1, 2]], np.eye(3)[[0, 0, 0, 1, 1, 0]]
    assert score("balanced_accuracy", target, truth, said) == pytest.approx((3 / 4 + 1 + 0) / 3)
    assert score("f1", target, truth, said) == pytest.approx((3 / 4 + 2 / 3 + 0) / 3)
    assert score("mcc", target, truth, said) == pytest.approx((4 * 6 - 18) / ((36 - 20) * (36 - 18)) ** 0.5)
