"""`run`: from a config to a cross-validated model in a folder."""

from collections.abc import Callable, Iterable, Sequence
from time import perf_counter

from dymag_ode.config.loader import Graphs, Loader
from dymag_ode.config.reading import ConfigSource, read_settings
from dymag_ode.evaluation.cross_validation import FoldTrainer, PlainFolds, Run, cross_validate
from dymag_ode.files import Folder
from dymag_ode.process import usual_thread_count
from dymag_ode.progress import Progress, silent


@usual_thread_count()
def run(
    config: ConfigSource = None,
    *,
    data_root: Folder = None,
    out: Folder = None,
    overrides: Iterable[str] = (),
    overwrite: bool = False,
    graphs: Graphs = None,
    target: str | Sequence[str] | None = None,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda text: None,
) -> Run:
    """Cross-validate the model that a config describes, and save it. With a `search`, each fold is tuned on its own.

    Args:
        config: A YAML file or a dict; or, with `target`, a file of your data. None trains on a generated task.
        data_root: Where named data sets and relative paths are looked for. It is only read.
        out: The run's folder; by default a new one in `runs/`.
        overrides: `KEY=VALUE` strings, such as `"features.times=20"`.
        overwrite: Replace a run that is already in `out`.
        graphs: PyG graphs with their targets in `y`, in place of the config's data.
        target: The column to predict, or several.
        progress: Called with a stage's name, the work done and the total.
        say: Called with each fold's score, as it ends.

    Raises:
        SettingError: A key of the config is unknown, or its value is not allowed.
        InputError: The data cannot be read or split, or `out` already holds a run.
        SolverError: The dynamics diverge on a graph, or fail their cross-check.

    Examples:
        >>> data = {"name": "er_probability", "num_graphs": 30, "num_nodes": 10}
        >>> run = dm.run({"data": data, "features": {"times": 2}, "training": {"folds": 2, "epochs": 3}})
        >>> len(run.metrics["folds"])
        2
    """
    start = perf_counter()
    settings, loader = read_settings(config, overrides, data_root, target), Loader(data_root, graphs, progress)
    trainer: FoldTrainer
    if settings.get("search"):
        from dymag_ode.tuning.nested import TunedFolds  # Optuna is loaded only for this

        trainer = TunedFolds(settings, loader)
    else:
        trainer = PlainFolds(settings, loader)
    return cross_validate(trainer, out, overwrite, say, start)
