"""From a run's folds to the model that it saves, with its intervals and its measure of novelty."""

from collections import Counter

import numpy as np

from dymag_ode.config.loader import Loader
from dymag_ode.datasets.dataset import Dataset, Split
from dymag_ode.estimators.core.estimator import embedding_of
from dymag_ode.estimators.core.predictor import Predictor
from dymag_ode.estimators.core.uncertainty import MAX_REFERENCES, Uncertainty, half_widths
from dymag_ode.evaluation.folds import Fold, fitted_model


def final_predictor(loader: Loader, dataset: Dataset, folds: list[Fold]) -> Predictor:
    """New data is read once. So if a search chose how to read, the folds that agree with most others are kept."""
    ways = [(fold.config.data.reading(), fold.config.features.reading(), fold.signals) for fold in folds]
    way = Counter(ways).most_common(1)[0][0]
    kept = [fold for fold, each in zip(folds, ways, strict=True) if each == way]
    (config, own_data, graphs), split = loader.load(kept[0].config), kept[0].split
    models, seen = [fold.model for fold in kept], np.unique(np.concatenate([fold.split.seen for fold in kept]))
    if len(folds) > 1 and all(fold.model.is_refitted and fold.chosen == kept[0].chosen for fold in folds):
        seen = np.union1d(seen, np.concatenate([fold.split.test for fold in folds]))
        split = Split(np.setdiff1d(seen, split.validation), split.validation, seen[:0])
        models = [fitted_model(config, own_data, graphs, split, len(folds))[0]]
    references = np.sort(np.random.default_rng(0).permutation(seen)[:MAX_REFERENCES])
    uncertainty = Uncertainty.of(_half_widths(dataset, folds), embedding_of(models[0], graphs, references))
    reading, first = way[0], dataset.graphs[0]
    if not config.data.path and "contact_cutoff" in first:  # structures that the user read
        reading = reading.model_copy(update={"cutoff": float(first.contact_cutoff)})
    return Predictor(dataset.level, dataset.target, models, reading, way[2], uncertainty)


def _half_widths(dataset: Dataset, folds: list[Fold]) -> np.ndarray:
    """From the out-of-fold errors. With one split, the model's own held-out rows come first, if there are enough."""
    if dataset.target.task != "regression":
        return np.empty(0)
    if len(folds) == 1 and folds[0].half_widths is not None and np.isfinite(folds[0].half_widths).all():
        return np.array(folds[0].half_widths)
    rows = np.concatenate([fold.split.test for fold in folds])
    return half_widths(dataset.values[rows], np.concatenate([fold.estimates for fold in folds]))
