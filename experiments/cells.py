"""One model on one task: choose among candidates on validation rows, test once, and keep the result on disk."""

import json
import time
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from dymag_ode.config.loader import Loader
from dymag_ode.config.sections import Config
from dymag_ode.errors import SolverError
from dymag_ode.estimators.core.estimator import estimates_of
from dymag_ode.evaluation.folds import Fold, outer_splits, train_fold
from dymag_ode.files import atomic_path
from dymag_ode.metrics.core.registry import METRICS
from dymag_ode.metrics.core.scoring import score

Cell = dict[str, Any]


def evaluate(candidates: Sequence[Config], loader: Loader, seeds: int) -> Cell:
    """The test scores of each split and seed. A seed draws the weights and the batches, and not the split."""
    start, scores, chosen = time.process_time(), dict[str, list[float]](), []
    first, dataset, items = loader.load(candidates[0])
    metric = str(first.training.metric)
    for place, split in enumerate(outer_splits(first, dataset)):
        blind, tried = split._replace(test=split.validation), list[tuple[int, Fold]]()
        for number, candidate in enumerate(candidates):
            try:
                tried.append((number, train_fold(*loader.load(candidate), blind, place * seeds)))
            except SolverError as error:  # chaos, which the cross-check refuses
                failure = error
        if not tried:
            raise failure
        number, best = (max if METRICS[metric].maximise else min)(tried, key=lambda each: each[1].score)
        chosen.append(number)
        others = (train_fold(best.config, dataset, items, blind, place * seeds + seed) for seed in range(1, seeds))
        for fold in (best, *others):
            estimates = estimates_of(fold.model, items, split.test)
            for name in dict.fromkeys([metric, *(["mse", "r2"] if METRICS[metric].regression else [])]):
                scores.setdefault(name, []).append(score(name, dataset.target, dataset.values[split.test], estimates))
    return {"metric": metric, "scores": scores, "chosen": chosen, "cpu_seconds": time.process_time() - start}


def kept(folder: Path, key: Any, compute: Callable[[], Cell] | None) -> Cell | None:
    """The stored result for a key, or else `compute`'s. None if another process is at it, so several can share."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:20]}.json"
    try:
        with FileLock(path.with_suffix(".lock"), timeout=0):
            if compute and not path.exists():
                cell = compute()
                with atomic_path(path) as draft:
                    draft.write_text(json.dumps(cell | {"key": key}))
    except Timeout:
        return None
    return json.loads(path.read_text()) if path.exists() else None


def spread(values: Sequence[float], places: int = 3) -> str:
    return f"{np.mean(values):z.{places}f} ± {np.std(values):.{places}f}"
