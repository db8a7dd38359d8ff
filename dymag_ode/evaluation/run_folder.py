"""A run's folder. `metrics.json` arrives last, so a folder that has it is whole."""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from dymag_ode.config.overrides import format_yaml
from dymag_ode.datasets.dataset import Dataset
from dymag_ode.errors import InputError
from dymag_ode.estimators.core.predictor import Predictor
from dymag_ode.evaluation.finished_folds import FOLDER
from dymag_ode.evaluation.folds import Fold
from dymag_ode.evaluation.prediction_plot import plot_predictions
from dymag_ode.files import METRICS, RUN_FILES, Folder, clear_folder, locked_folder
from dymag_ode.io.output.frames import write_csv

_KEPT = f"{FOLDER}/*/*/fold.json"
_DRAFT = ".draft-"


@contextmanager
def run_folder(out: Folder, name: str, overwrite: bool) -> Iterator[Path]:
    """A folder that no other run may use during the block. One that gets nothing finished is removed."""
    folder = (
        Path("runs", f"{Path(name).stem}-{datetime.now():%Y%m%d-%H%M%S}-{uuid4().hex[:4]}")
        if out is None
        else Path(out)
    )
    is_new = not folder.exists()
    refusal = f"Another run is writing to {folder}. Wait for it, or choose another --out."
    with locked_folder(folder, refusal, keep_empty=not is_new):
        taken = [file for file in RUN_FILES if (folder / file).exists()]
        half_moved = METRICS not in taken and any(folder.glob(f"{_DRAFT}*/{METRICS}"))  # by a killed run
        if taken and not (overwrite or half_moved):
            raise InputError(f"{folder} already holds {taken[-1]}. Choose another --out, or add --overwrite.")
        try:
            yield folder
        except BaseException as error:
            if any(folder.glob(_KEPT)):
                out = shlex.quote(str(folder))
                error.add_note(f"The finished folds are kept. To go on, run it again with --out {out}")
            elif is_new and not any(folder.glob("[!.]*")):
                clear_folder(folder)
            raise
        for scrap in (FOLDER, f"{_DRAFT}*"):  # a killed run leaves its draft
            clear_folder(folder, scrap)


def write_run(
    folder: Path,
    settings: dict[str, Any],
    metrics: dict[str, Any],
    model: Predictor,
    dataset: Dataset,
    folds: Sequence[Fold],
) -> None:
    """An earlier run in the folder stays whole until every new file has been written."""
    rows = np.concatenate([fold.split.test for fold in folds])
    estimates = np.concatenate([fold.estimates for fold in folds])
    numbers = np.repeat(np.arange(len(folds)), [len(fold.split.test) for fold in folds])
    with TemporaryDirectory(prefix=_DRAFT, dir=folder) as name:
        draft = Path(name)
        (draft / "config.yaml").write_text(format_yaml(settings), "utf-8")
        write_csv(_predictions(dataset, rows, numbers, estimates), draft / "predictions.csv")
        plot_predictions(dataset.target, dataset.values[rows], estimates, metrics).savefig(draft / "predictions.png")
        model.save(draft)
        (draft / METRICS).write_text(json.dumps(metrics, indent=1) + "\n", "utf-8")
        (folder / METRICS).unlink(missing_ok=True)
        for file in RUN_FILES:
            (draft / file).replace(folder / file)


def _predictions(dataset: Dataset, rows: np.ndarray, numbers: np.ndarray, estimates: np.ndarray) -> pd.DataFrame:
    """In the data's order. A row that no fold tested stays, with no prediction."""
    target = dataset.target
    truth = {f"true {name}": column for name, column in zip(target.names, target.named(dataset.values).T, strict=True)}
    predicted = pd.DataFrame({"fold": numbers, **target.columns(estimates)}, rows)
    whole = [name for name, kind in predicted.dtypes.items() if kind.kind == "i"]
    table = pd.DataFrame({"id": dataset.ids, **truth}).join(predicted.astype(dict.fromkeys(whole, "Int64")))
    return table.assign(failure=pd.Series(dataset.failures)) if any(dataset.failures) else table
