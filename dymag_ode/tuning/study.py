"""Run or resume a study over any keys of a config, and score its winner. This is `dm.tune`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4

import optuna
import sqlalchemy

from dymag_ode.config.loader import Graphs, Loader
from dymag_ode.config.reading import ConfigSource, read_settings
from dymag_ode.config.resolving import with_model_name
from dymag_ode.datasets.splits import separated_copies
from dymag_ode.errors import DymagError, InputError, SettingError
from dymag_ode.evaluation.folds import baseline, outer_splits
from dymag_ode.files import STUDY_FILES, STUDY_MARK, Folder, atomic_path, make_folder
from dymag_ode.process import ignoring, quiet, usual_thread_count
from dymag_ode.progress import Progress, silent
from dymag_ode.tuning.format1 import Format1Loader
from dymag_ode.tuning.report import write_outputs
from dymag_ode.tuning.signature import Signature, first_change, folder_suffix, signature_of, stored_records
from dymag_ode.tuning.space import Space
from dymag_ode.tuning.storage import Storage, damaged_database, database_errors, storage_url
from dymag_ode.tuning.trials import Search, is_done, load_and_check, pruner, winner
from dymag_ode.tuning.workers import workers

STUDY_NAME = "dymag-ode"
STUDIES = "studies"  # where a study goes that is given no folder
_CONNECTING = Lock()  # Optuna makes and checks its tables with Alembic, whose state is global


def tune(
    config: ConfigSource,
    *,
    trials: int | None = None,
    jobs: int = 1,
    storage: str | None = None,
    name: str = STUDY_NAME,
    data_root: Folder = None,
    out: Folder = None,
    overrides: Iterable[str] = (),
    graphs: Graphs = None,
    progress: Progress = silent,
) -> optuna.Study:
    """Search for a config's best settings with Optuna, and score the winner on rows that no trial saw.

    The same call resumes a study that was interrupted, and a larger `trials` extends it.

    Args:
        config: A run's config with a `search`, and perhaps `objectives`, as a YAML file or a dict.
        trials: How many trials the study holds in the end, with earlier ones; by default `training.trials`.
        jobs: How many processes run trials, with this one. They know the fields and models that you registered.
        storage: The URL of a PostgreSQL or SQLite database; by default `study.db` in `out`.
        name: The study's name, where a database holds several.
        data_root: Where named data sets and relative paths are looked for. It is only read.
        out: The folder for `best.yaml`, `trials.csv` and `report.html`; by default one in `studies/`.
        overrides: `KEY=VALUE` strings, such as `"training.epochs=20"`.
        graphs: PyG graphs with their targets in `y`, in place of the config's data.
        progress: Called with a stage's name, the work done and the total.

    Returns:
        Optuna's study. Its `user_attrs["winner"]` has the best trial's number in `trial`, its `params`, its
        `validation` and `held_out` scores by `metric`, and the held-out score of the trivial `baseline`.

    Raises:
        SettingError: The config has no `search`, has a mistake, or has changed since the study began.
        InputError: The data cannot be read or split, or `out` holds another study.
        SolverError: No trial finished, as when the dynamics diverge in all of them.
        DymagError: The database cannot be reached, or is damaged.

    Examples:
        >>> data = {"name": "er_probability", "num_graphs": 30, "num_nodes": 10}
        >>> config = {"data": data, "training": {"epochs": 2, "inner_folds": 1}, "search": {"features.times": [1, 2]}}
        >>> study = dm.tune(config, trials=2, out="first-study")
        >>> sorted(trial.params["features.times"] for trial in study.trials)
        [1, 2]
        >>> study.user_attrs["winner"]["held_out_rows"]
        6
    """
    return run_study(config, trials, jobs, storage, name, data_root, out, overrides, graphs, progress).study


@dataclass(frozen=True)
class FinishedStudy:
    study: optuna.Study
    folder: Path
    data_summary: str


@usual_thread_count()
def run_study(
    config: ConfigSource,
    trials: int | None,
    jobs: int,
    storage: str | None,
    name: str,
    data_root: Folder,
    out: Folder,
    overrides: Iterable[str],
    graphs: Graphs,
    progress: Progress,
) -> FinishedStudy:
    """Do what `tune` does, and also return the study's folder and what was understood of its data."""
    settings, loader = read_settings(config, overrides, data_root), Loader(data_root, graphs, progress)
    for key, count in (("trials", trials), ("jobs", jobs)):
        if count is not None and (not isinstance(count, int) or count < 1):
            raise SettingError(f"{key} is {count!r}. Give a whole number, 1 or more.")
    search, stored = _resumed_format1(settings, loader, storage, name, out) or (prepare_search(settings, loader), None)
    signature, stem = signature_of(search), Path(search.dataset.name).stem
    folder = Path(out) if out is not None else Path(STUDIES, f"{stem}-{folder_suffix(stored or signature)}")
    url, total = storage_url(storage, folder), trials or search.config.training.trials
    with _connected(url, name) as database:
        with database.lock(name):
            study = _open_study(database, search, signature, settings, folder)
        left = total - sum(map(is_done, study.get_trials(False)))
        job = partial(
            _run_worker, settings, partial(type(search.loader), loader.root, loader.graphs), url, name, folder, total
        )
        with workers(max(0, min(jobs, left) - 1), job):
            _run_trials(database, study, search, folder, total)
        with database.lock(f"{name}/winner"):
            _score_winner(study, search)
            write_outputs(folder, study, search)
    return FinishedStudy(study, folder, search.dataset.summary)


def prepare_search(settings: dict[str, Any], loader: Loader) -> Search:
    space = Space(settings if loader.format == 1 else with_model_name(settings))  # format 1 knew no auto
    config, dataset = load_and_check(space, loader)
    return Search(space, loader, config, dataset, outer_splits(config.with_training(folds=1), dataset)[0])


def _resumed_format1(
    settings: dict[str, Any], loader: Loader, storage: str | None, name: str, out: Folder
) -> tuple[Search, Signature] | None:
    """The search of a study of format 1, if this command is about one, with the signature that names its folder."""
    is_named = storage is not None or out is not None
    folders = [Path(out or "")] if is_named else sorted(Path(STUDIES).glob("*"))
    records = stored_records([storage_url(storage, folder) for folder in folders], name)
    if stored := [record["config"] for record in records if record.get("format") == 1]:
        # Without `out`, a config that fits none of them begins a new study.
        with suppress(*() if is_named else [DymagError]):
            search = prepare_search(settings, Format1Loader(loader.root, loader.graphs, loader.progress))
            now = signature_of(search)
            return next(((search, old) for old in stored if is_named or not first_change(old, now, settings)), None)
    return None


@contextmanager
def _connected(url: sqlalchemy.URL, name: str) -> Iterator[Storage]:
    with quiet("optuna"), database_errors():
        with _CONNECTING:
            database = Storage(url, name)
        with closing(database):
            yield database


def _open_study(
    database: Storage, search: Search, signature: Signature, settings: dict[str, Any], folder: Path
) -> optuna.Study:
    """The study, made if it is new, and refused if it is of another config."""
    if database.name not in optuna.get_all_study_names(database.database):
        _reserve_folder(folder, None)
        optuna.create_study(storage=database.database, study_name=database.name, directions=search.directions)
    with damaged_database():
        study = optuna.load_study(study_name=database.name, storage=database.database, pruner=pruner())
        study.get_trials(False), study.user_attrs
    if "dymag_ode" not in study.user_attrs and not study.trials and len(study.directions) == len(search.directions):
        with ignoring(optuna.exceptions.ExperimentalWarning):
            study.set_metric_names(search.space.objectives)
        record = {"format": search.loader.format, "id": uuid4().hex[:12], "config": signature}
        study.set_user_attr("dymag_ode", record)
    stored = study.user_attrs.get("dymag_ode", {})
    remedy = "Choose another --out, or with --storage another --name."
    if stored.get("format") != search.loader.format:
        raise InputError(f"The study {database.name!r} was not made by this release of dymag-ode. {remedy}")
    if change := first_change(stored["config"], signature, settings):
        raise SettingError(f"The config has changed since this study began, in {change}. Undo that. Or: {remedy}")
    _reserve_folder(folder, stored["id"])
    return study


def _reserve_folder(folder: Path, study_id: str | None) -> None:
    """Mark the folder as this study's, unless it holds the results of another. None is a study still to be made."""
    mark = folder / STUDY_MARK
    if any((folder / file).exists() for file in STUDY_FILES) and not (
        mark.exists() and mark.read_text("utf-8") == study_id
    ):
        raise InputError(
            f"{folder} holds the results of another study, or of one whose database is lost. Choose another --out."
        )
    if study_id is not None:
        make_folder(folder)
        with atomic_path(mark) as draft:
            draft.write_text(study_id, "utf-8")


def _run_trials(database: Storage, study: optuna.Study, search: Search, folder: Path, total: int) -> None:
    if search.space.repeats_features:
        search.loader.sharing.folder = folder / "features" / study.user_attrs["dymag_ode"]["id"]
    with closing(database.trials_to_run(study, total)) as queue:
        for done, trial in queue:
            search.loader.progress("Trials", min(done, total), total)
            if trial is not None:
                search.run(study, trial)


def _run_worker(
    settings: dict[str, Any],
    make_loader: Callable[[], Loader],
    url: sqlalchemy.URL,
    name: str,
    folder: Path,
    total: int,
) -> None:
    """What a worker process does."""
    search = prepare_search(settings, make_loader())
    with _connected(url, name) as database:
        study = optuna.load_study(study_name=name, storage=database.database, pruner=pruner())
        _run_trials(database, study, search, folder, total)


def _score_winner(study: optuna.Study, search: Search) -> None:
    """Score the winner on the test rows, once. A longer study may have a new winner, and `looks` counts them."""
    best, earlier = winner(study), study.user_attrs.get("winner", {})
    if earlier.get("trial") != best.number:
        fold = search.refit(best)
        figures = {
            "trial": best.number,
            "params": best.params,
            "metric": search.config.training.metric,
            "validation": best.user_attrs["score"],
            "held_out": fold.score,
            "held_out_rows": len(search.outer.test),
            "baseline": baseline(search.config, search.dataset, [search.outer]),
            "pooled": search.is_pooled,
            "separated_copies": separated_copies(search.dataset, [search.outer]),
            "looks": earlier.get("looks", 0) + 1,
        }
        study.set_user_attr("winner", figures)
