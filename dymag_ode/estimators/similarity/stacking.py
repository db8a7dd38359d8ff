"""From the left-out scores of several regressions to one: their weights, and probabilities for its scores."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax

_FOLDS = 10
_SHRINKAGE = 0.3  # in squared errors of standardised targets; it spreads the weight over scores that are alike


def blend(scores: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Non-negative weights for `scores` `[rows, outputs, candidates]`, by least squares on the known `targets`.

    Also the blended scores, each under weights that were fitted without its group. The weights are the mean of those.
    """
    folds, count = np.unique(groups, return_inverse=True)[1] % _FOLDS, scores.shape[2]
    grams, moments = np.zeros((_FOLDS, count, count)), np.zeros((_FOLDS, count))
    for fold in range(_FOLDS):
        known = ~np.isnan(targets) & (folds == fold)[:, None]
        table = scores[known].astype(float)
        grams[fold], moments[fold] = table.T @ table, targets[known] @ table
    weights, blended = np.empty((_FOLDS, count)), np.empty(targets.shape)
    for fold in range(_FOLDS):
        factor = cholesky(grams.sum(0) - grams[fold] + _SHRINKAGE * np.eye(count))
        wanted = solve_triangular(factor, moments.sum(0) - moments[fold], trans="T")
        weights[fold] = nnls(factor, wanted, maxiter=100 * count)[0]
        blended[folds == fold] = scores[folds == fold] @ weights[fold]
    return weights.mean(0), blended


def calibration(scores: np.ndarray, classes: np.ndarray) -> tuple[float, np.ndarray]:
    """The slope and the offsets that turn `scores` into logits, for one-hot `classes` of the same shape.

    As in Platt's method, each class's rows count as a little unsure, so that a perfect split keeps a finite slope.
    """
    width, doubt = classes.shape[1], 1 / (classes @ classes.sum(0) + 2)[:, None]
    wanted = classes * (1 - doubt) + (1 - classes) * doubt / (width - 1)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(parameters[0] * scores + parameters[1:], 1)
        errors = np.exp(logs) - wanted
        return -(wanted * logs).sum(), np.r_[(errors * scores).sum(), errors.sum(0)]

    bounds = [(0, None), *[(None, None)] * width]
    found = minimize(loss, np.r_[1.0, np.zeros(width)], jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-12).x
    return found[0], found[1:]
