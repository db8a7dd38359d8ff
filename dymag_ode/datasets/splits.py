"""Split a data set's rows: by strata, by scaffold, by graph, or as given with the data.

A split that is made here keeps the copies of a molecule in one part.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.model_selection import GroupKFold

from dymag_ode.datasets.dataset import Dataset, Split
from dymag_ode.datasets.scaffolds import scaffold_split, scaffolds
from dymag_ode.errors import InputError, SettingError

_QUANTILES = 10
_PARTS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))


def _by_stratum(dataset: Dataset, rows: np.ndarray, seed: int) -> np.ndarray:
    """Each row's place in an order of like beside like, otherwise shuffled: every n-th place is a stratified sample.

    All rows of a molecule that has copies share one place, which the first of them decides. One rule serves classes of
    a single item, combinations of labels and quantities, which scikit-learn's do not.
    """
    labels = np.where(dataset.is_copied(rows), -1 - dataset.originals(rows), np.arange(len(rows)))
    _, firsts, groups, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(firsts))
    values = dataset.values[rows[firsts[shuffled]]]
    if dataset.target.task == "regression":
        bins = max(1, min(_QUANTILES, len(values) // _QUANTILES))
        keys = values[:, :1].argsort(0, kind="stable").argsort(0).T * bins // len(values)
    else:
        keys = values.T[np.argsort(-np.nansum(values, 0))]  # the rarest label is the last key, which lexsort puts first
    return shuffled[np.lexsort([sizes[shuffled], *keys])].argsort()[groups]


def _counted(dataset: Dataset, rows: np.ndarray, count: int) -> str:
    copies = " (the copies of a molecule count as one)" * bool(dataset.is_copied(rows).any())
    return f"{count} labelled {dataset.level}{'s' * (count != 1)} of {dataset.name}{copies}"


def hold_out(dataset: Dataset, rows: np.ndarray, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Divide rows into the rest and a stratified share."""
    places = _by_stratum(dataset, rows, seed)
    if (total := len(np.unique(places))) < 2:
        raise InputError(
            f"A split leaves {_counted(dataset, rows, total)}, too few to train, stop and score on. Give more data."
        )
    count = int(np.clip(round(share * total), 1, total - 1))
    held = np.isin(places, ((np.arange(count) + 0.5) * total / count).astype(int))
    return np.sort(rows[~held]), np.sort(rows[held])


def stratified_folds(dataset: Dataset, rows: np.ndarray, folds: int, validation: float, seed: int) -> list[Split]:
    """Each row is tested once. A share `validation` of each fold's other rows is kept to stop training by."""
    places = _by_stratum(dataset, rows, seed)
    if (total := len(np.unique(places))) < folds:
        raise InputError(f"{folds} folds cannot be made of {_counted(dataset, rows, total)}. Ask for fewer.")
    tests = [np.sort(rows[places % folds == fold]) for fold in range(folds)]
    return [Split(*hold_out(dataset, np.setdiff1d(rows, test), validation, seed), test) for test in tests]


def scaffold_folds(dataset: Dataset, rows: np.ndarray, folds: int, seed: int) -> list[Split]:
    """No scaffold is in two parts of a split. One fold is MoleculeNet's 80/10/10 split.

    Otherwise scaffolds are dealt into `folds` parts; each is tested once, and the next one stops that training.
    """
    if dataset.level != "graph" or folds == 2:
        raise SettingError("A scaffold split needs a target for each molecule, and training.folds of 1, or 3 and more.")
    graphs = [dataset.graphs[place] for place in dataset.originals(rows)]
    if folds == 1:
        return [Split(*(rows[part] for part in scaffold_split(graphs)))]
    names, groups = np.unique([str(each) for each in scaffolds(graphs)], return_inverse=True)
    if len(names) < folds:
        raise InputError(
            f"{folds} folds cannot be made of the {len(names)} scaffolds of {dataset.name}. Ask for fewer."
        )
    groups = np.random.default_rng(seed).permutation(len(names))[groups]
    parts = [rows[test] for _, test in GroupKFold(folds).split(rows, groups=groups)]
    pairs = zip(parts[1:] + parts[:1], parts, strict=True)
    return [Split(np.setdiff1d(rows, np.concatenate(pair)), *pair) for pair in pairs]


def graph_folds(
    dataset: Dataset, rows: np.ndarray, folds: int, validation: float, seed: int, holdout: float
) -> list[Split]:
    """All nodes or edges of a graph lie in one part, so a model is tested on graphs that it never saw."""
    owners = dataset.originals(rows)
    graphs = np.random.default_rng(seed).permutation(np.unique(owners))
    if len(graphs) < max(folds, 4):
        raise InputError(
            f"{dataset.name} has {len(graphs)} different labelled graphs, too few to split into {folds} folds "
            "by graph. Ask for fewer, or set training.split: stratified."
        )

    def share(of: np.ndarray, size: float) -> np.ndarray:
        return of[: int(np.clip(round(size * len(of)), 1, len(of) - 1 - (of is graphs)))]

    splits = []
    for test in [share(graphs, holdout)] if folds == 1 else np.array_split(graphs, folds):
        seen = np.roll(graphs, -np.flatnonzero(graphs == test[0])[0])[len(test) :]
        stop = share(seen, validation)
        splits.append(Split(*(rows[np.isin(owners, part)] for part in (seen[len(stop) :], stop, test))))
    return splits


def given_splits(cells: Sequence[str], column: str) -> list[Split]:
    """From a column of train, validation and test, or of each row's fold. A row with an empty cell is not used.

    Where the column marks no validation rows, that part is left empty.
    """
    marks = np.array(cells, str)
    found = sorted(set(cells) - {""}, key=lambda mark: (len(mark), mark))
    words = [word for part in _PARTS for word in part]
    if set(found) & set(words):
        if unknown := [mark for mark in found if mark not in words]:
            raise InputError(f"The split column {column!r} holds {unknown[0]!r}. Use train, validation and test.")
        return [Split(*(np.flatnonzero(np.isin(marks, part)) for part in _PARTS))]
    if not 2 <= len(found) <= 100:
        raise InputError(
            f"The split column {column!r} has {len(found):,} different values. "
            "It must hold train, validation and test, or each row's fold, of 2 to 100."
        )
    rest = [np.flatnonzero((marks != fold) & (marks != "")) for fold in found]
    return [Split(rows, rows[:0], np.flatnonzero(marks == fold)) for fold, rows in zip(found, rest, strict=True)]


def usable(dataset: Dataset, split: Split, validation: float, seed: int) -> Split:
    """A given split's labelled rows, with some of the training rows kept to stop by if it has none for that."""
    train, stop, test = (np.intersect1d(rows, dataset.labelled) for rows in split)
    if not (len(train) and len(test)):
        part = "test" if len(train) else "training"
        raise InputError(f"A given split of {dataset.name} has no {part} row with a known target. Check its marks.")
    return Split(train, stop, test) if len(stop) else Split(*hold_out(dataset, train, validation, seed), test)


def separated_copies(dataset: Dataset, splits: Sequence[Split]) -> int:
    """How many molecules have copies in two parts of one split, as a given split may."""
    separated = set()
    for split in splits:
        rows, parts = np.concatenate(split), np.repeat(np.arange(3), list(map(len, split)))
        pairs = np.unique(np.stack([dataset.originals(rows), parts])[:, dataset.is_copied(rows)], axis=1)
        separated |= set(np.flatnonzero(np.bincount(pairs[0]) > 1))
    return len(separated)


def read_folds(path: Path, count: int) -> list[Split]:
    """Folds over `count` items, in the JSON layout of Errica et al. (2020)."""
    try:
        parts = [
            (fold["model_selection"][0]["train"], fold["model_selection"][0]["validation"], fold["test"])
            for fold in json.loads(path.read_bytes())
        ]
        splits = [Split(*(np.array(rows).astype(int, casting="safe") for rows in fold)) for fold in parts]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is not a list of folds, each {{test: [rows], model_selection: [{{train: [rows], "
            f"validation: [rows]}}]}} ({error!r})."
        ) from error
    for fold, split in enumerate(splits):
        rows = np.concatenate(split, axis=None)
        if rows.min() < 0 or rows.max() >= count:
            raise InputError(f"Fold {fold} of {path} has rows outside 0..{count - 1}. It belongs to other data.")
        if len(np.unique(rows)) < len(rows):
            raise InputError(f"Fold {fold} of {path} uses a row twice. Its three parts must not overlap.")
    return splits
