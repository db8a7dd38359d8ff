"""Keep a run's finished folds until the whole run is written, so that the same command resumes."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from dymag_ode import __version__
from dymag_ode.cache import cache_key, is_cached, write_cached
from dymag_ode.config.sections import Config
from dymag_ode.datasets.dataset import Dataset, Split
from dymag_ode.errors import DymagError
from dymag_ode.estimators.core.cost import Cost
from dymag_ode.estimators.core.predictor import Predictor, load
from dymag_ode.evaluation.folds import Fold

FOLDER = ".folds"
_FACTS = "fold.json"  # all of a fold but its model, which is saved like a run's


class FinishedFolds:
    """`identity` is whatever decides the folds' results, beside the data and the release."""

    def __init__(self, run: Path, dataset: Dataset, identity: Any) -> None:
        key = cache_key(__version__, dataset.fingerprint(), identity)
        self.folder, self.dataset = run / FOLDER / key, dataset

    def save(self, number: int, fold: Fold) -> None:
        folder = self.folder / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        Predictor(self.dataset.level, self.dataset.target, [fold.model], signals=fold.signals).save(folder)
        facts = {name: getattr(fold, name) for name in ("score", "seconds", "validation", "chosen", "half_widths")}
        facts |= {"config": fold.config.plain(), "estimates": fold.estimates.tolist(), "cost": asdict(fold.cost)}
        write_cached(folder / _FACTS, lambda draft: draft.write_text(json.dumps(facts), "utf-8"))

    def load(self, number: int, split: Split) -> Fold | None:
        """None if the fold is missing or damaged."""
        folder = self.folder / str(number)
        if not is_cached(folder / _FACTS):
            return None
        try:
            facts, saved = json.loads((folder / _FACTS).read_bytes()), load(folder)
        except DymagError:
            return None
        facts |= {"config": Config(**facts["config"]), "estimates": np.array(facts["estimates"])}
        return Fold(
            signals=saved.signals, split=split, model=saved.models[0], **facts | {"cost": Cost(**facts["cost"])}
        )
