import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dymag_ode as dm
from dymag_ode.datasets.dataset import Dataset
from dymag_ode.datasets.splits import given_splits, stratified_folds
from dymag_ode.datasets.target import encode_target


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 30), min_size=2, max_size=5).filter(lambda sizes: sum(sizes) > 9), st.integers(2, 8))
def test_folds_test_each_row_once_and_balance_every_class(sizes, folds):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    dataset = Dataset("d", [], "graph", *encode_target(classes[:, None], ["y"]), [])
    splits = stratified_folds(dataset, dataset.labelled, folds, 0.1, 0)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(classes)))
    for split in splits:
        assert sorted(np.concatenate(split)) == list(range(len(classes))) and all(map(len, split))
        assert (abs(np.bincount(classes[split.test], minlength=len(sizes)) - np.array(sizes) / folds) < 1).all()


def test_data_without_copies_keeps_the_folds_that_it_always_had():
    dataset = Dataset("d", [], "graph", *encode_target(np.arange(12)[:, None] % 3, ["y"]), [])
    splits = stratified_folds(dataset, dataset.labelled, 3, 0.25, 0)
    assert [[split.validation.tolist(), split.test.tolist()] for split in splits] == [
        [[4, 8], [5, 6, 9, 10]],
        [[3, 8], [0, 1, 7, 11]],
        [[0, 5], [2, 3, 4, 8]],
    ]


@pytest.mark.parametrize(("cells", "message"), [(["train", "tset"], "'tset'"), (["a", "a"], "1 different")])
def test_a_split_column_that_makes_no_sense_is_refused(cells, message):
    with pytest.raises(dm.InputError, match=message):
        given_splits(cells, "set")


@pytest.mark.parametrize(
    ("raw", "task"),
    [
        ([[0.0], [1.0], [np.nan]], "classification"),
        ([[3], [5]], "classification"),
        ([["b"], ["a"]], "classification"),
        ([[3.0], [5.0]], "regression"),
        ([[0, 1], [1, 1]], "multilabel"),
        ([[0, 4], [1, 2]], "regression"),
    ],
)
def test_a_target_is_recognised_and_reads_back_as_it_was_given(raw, task):
    target, values = encode_target(np.array(raw), ["a", "b"][: len(raw[0])])
    assert target.task == task and target.named(values)[:2].tolist() == raw[:2]
