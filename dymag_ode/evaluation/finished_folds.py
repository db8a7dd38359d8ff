"""A run's finished folds, kept until the whole run is written, so that the same command resumes."""

import json
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from dymag_ode import __version__
from dymag_ode.config.sections import Config
from dymag_ode.datasets.dataset import Dataset, Split
from dymag_ode.errors import DymagError
from dymag_ode.estimators.core.cost import Cost
from dymag_ode.estimators.core.predictor import Predictor, checksum, load
from dymag_ode.evaluation.folds import Fold
from dymag_ode.files import atomic_path

FOLDER = ".folds"


class FinishedFolds:
    """`identity` is whatever decides the folds' results, beside the data and the release."""

    def __init__(self, run: Path, dataset: Dataset, identity: Any) -> None:
        digest = sha256(json.dumps([__version__, dataset.fingerprint(), identity], sort_keys=True).encode())
        self.folder, self.dataset = run / FOLDER / digest.hexdigest()[:16], dataset

    def save(self, number: int, fold: Fold) -> None:
        folder = self.folder / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        Predictor(self.dataset.level, self.dataset.target, [fold.model], signals=fold.signals).save(folder)
        facts = {name: getattr(fold, name) for name in ("score", "seconds", "validation", "chosen")}
        facts |= {"config": fold.config.plain(), "estimates": fold.estimates.tolist(), "cost": asdict(fold.cost)}
        with atomic_path(folder / "fold.json") as draft:
            draft.write_text(json.dumps([facts, checksum(facts)]), "utf-8")

    def load(self, number: int, split: Split) -> Fold | None:
        """None if the fold is missing or damaged."""
        try:
            facts, stored = json.loads((self.folder / str(number) / "fold.json").read_bytes())
            saved = load(self.folder / str(number))
        except (OSError, ValueError, TypeError, DymagError):
            return None
        if checksum(facts) != stored:
            return None
        facts |= {"config": Config(**facts["config"]), "estimates": np.array(facts["estimates"])}
        return Fold(
            signals=saved.signals, split=split, model=saved.models[0], **facts | {"cost": Cost(**facts["cost"])}
        )
