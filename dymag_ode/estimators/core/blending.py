"""Weighing several models by their errors on rows that they did not learn from, and calibrating the result."""

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import expit, log_expit, log_softmax, logit, softmax

from dymag_ode.datasets.target import Target

# How far a weight is expected to lie from its prior. With few rows this keeps chance from deciding the blend.
_PRIOR_SPREAD = 0.2
_CALIBRATION_SPREAD = 0.25  # likewise, for how far a shift or the logarithm of a slope lies from zero
_LEAST_WEIGHT = 0.04  # below this a model is not worth its time in prediction
_SURE = 1e-6


def blend_weights(target: Target, values: np.ndarray, estimates: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Weights that are not negative and sum to one, for `estimates` `[models, rows, width]` of `values`.

    They minimise the squared error, of values or of probabilities, under a normal prior around `prior`.
    """
    truth = target.certain(values)
    errors = np.nan_to_num(estimates - truth)
    if target.task == "regression":  # each target counts alike, whatever its unit
        errors = errors / np.sqrt(np.square(errors).mean((0, 1))).clip(min=np.finfo(float).tiny)
    errors = errors.reshape(len(prior), -1).T
    # The probabilities of a row's classes move together, so they are one observation.
    noise = np.square(errors).sum(0).min(initial=np.inf) / max(np.count_nonzero(~np.isnan(values)), 1)
    if not errors.any():
        return prior
    errors = errors / np.sqrt(max(noise, 1e-12 * np.square(errors).mean()))
    to_one = 1e3 * (np.linalg.norm(errors) + 1 / _PRIOR_SPREAD)
    system = np.vstack([errors, np.eye(len(prior)) / _PRIOR_SPREAD, np.full(len(prior), to_one)])
    weights = nnls(system, np.concatenate([np.zeros(len(errors)), prior / _PRIOR_SPREAD, [to_one]]))[0]
    weights[weights < _LEAST_WEIGHT * weights.max()] = 0
    return weights / weights.sum()


def fit_calibration(target: Target, values: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """`[2, width]`: a slope and a shift for the logits that make these probabilities fit best (Platt scaling).

    Classes share one slope and, if there are more than two, have no shift. A prior favours changing nothing.
    """
    truth, width = target.certain(values), target.width
    if target.task == "regression" or not len(values):
        return np.stack([np.ones(width), np.zeros(width)])
    logits, is_labels = _logits(target, estimates), target.task == "multilabel"
    slopes, shifts = (width, width) if is_labels else (1, int(width == 2))

    def unpacked(free: np.ndarray) -> np.ndarray:
        return np.stack([np.exp(free[:slopes]) * np.ones(width), np.pad(free[slopes:], (width - shifts, 0))])

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        slope, shift = unpacked(free)
        z = slope * logits + shift
        fit = truth * log_expit(z) + (1 - truth) * log_expit(-z) if is_labels else truth * log_softmax(z, 1)
        excess = np.nan_to_num((expit(z) if is_labels else softmax(z, 1)) - truth)
        by_slope = (excess * slope * logits).sum(0)
        gradient = np.concatenate([by_slope if is_labels else [by_slope.sum()], excess.sum(0)[width - shifts :]])
        pull = free / _CALIBRATION_SPREAD**2
        return free @ pull / 2 - np.nansum(fit), pull + gradient

    return unpacked(minimize(loss, np.zeros(slopes + shifts), jac=True, method="L-BFGS-B").x)


def calibrated(target: Target, estimates: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    if target.task == "regression":
        return estimates
    z = calibration[0] * _logits(target, estimates) + calibration[1]
    return expit(z) if target.task == "multilabel" else softmax(z, 1)


def _logits(target: Target, estimates: np.ndarray) -> np.ndarray:
    shares = estimates.clip(_SURE, 1 - _SURE)
    return logit(shares) if target.task == "multilabel" else np.log(shares)
