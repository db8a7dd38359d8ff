"""TU and Planetoid data sets by name: from a data root, which is only read, or else from the user's cache."""

import io
import re
from contextlib import redirect_stderr
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from filelock import FileLock
from platformdirs import user_cache_path
from torch_geometric.data import InMemoryDataset
from torch_geometric.datasets import Planetoid, TUDataset
from torch_geometric.io import read_planetoid_data, read_tu_data

from dymag_ode.data.dataset import Dataset, Split
from dymag_ode.data.generated import GENERATED
from dymag_ode.data.labelled import labelled_graphs
from dymag_ode.data.splits import read_folds
from dymag_ode.data.target import Task
from dymag_ode.errors import InputError, SettingError, suggest

PLANETOID = ("Cora", "CiteSeer", "PubMed")
_PLANETOID_PARTS = ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")


def load_named(name: str, root: Path | None = None, task: Task | None = None) -> Dataset:
    """`root` holds `tu/NAME/raw`, `planetoid/NAME/raw` and, for published folds, `splits/NAME.json`."""
    if not re.fullmatch(r"\w[\w+-]*", name):
        raise SettingError(f"data.name is {name!r}, not a data set such as MUTAG or Cora. For a file, use data.path.")
    if root is not None and not root.is_dir():
        raise SettingError(f"The data root {root} is not a folder. Give the one that holds tu/ or planetoid/.")
    roots = [*filter(None, [root]), user_cache_path("dymag-ode")]
    known = [*(raw.parent.name for each in roots for raw in each.glob("tu/*/raw")), *PLANETOID]
    name = next((each for each in known if each.lower() == name.lower()), name)
    if name in PLANETOID:
        place, files = Path("planetoid", name, "raw"), [f"ind.{name.lower()}.{part}" for part in _PLANETOID_PARTS]
    else:
        place, files = Path("tu", name, "raw"), [f"{name}_A.txt", f"{name}_graph_indicator.txt"]

    folder = next((each / place for each in roots if all((each / place / file).is_file() for file in files)), None)
    if folder is None:
        folder = roots[-1] / place
        try:
            _download(name, folder)
        except Exception as error:  # fsspec, aiohttp and zipfile each have their own
            source = Planetoid.url if name in PLANETOID else f"{TUDataset.url}/{name}.zip"
            hint = "" if name in known else f" If the name is wrong: {_nearest(name, [*known, *GENERATED])}"
            raise InputError(
                f"{name} is not on this machine, and could not be downloaded ({type(error).__name__}). Fetch {source} "
                f"and put its files ({', '.join(files)}, and any others) in {roots[0] / place}, or give a --data-root "
                f"that has them in {place}.{hint}"
            ) from error
    dataset = (_read_planetoid if name in PLANETOID else _read_tu)(folder, name, task)
    if root is not None and (folds := root / "splits" / f"{name}.json").is_file():
        return replace(dataset, given=read_folds(folds, len(dataset.values)))
    return dataset


def _nearest(name: str, names: list[str]) -> str:
    return suggest(name, {each.lower() for each in names})


def _download(name: str, folder: Path) -> None:
    """PyG takes a half-finished download for a whole one, so it works in a draft folder."""
    home = folder.parent
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / ".lock"), TemporaryDirectory(dir=home) as draft, redirect_stderr(io.StringIO()):
        if not folder.exists():
            Path((Planetoid if name in PLANETOID else TUDataset)(draft, name).raw_dir).rename(folder)


def _read_planetoid(folder: Path, name: str, task: Task | None) -> Dataset:
    try:
        graph = read_planetoid_data(str(folder), name)
    except Exception as error:  # the files are pickles, which fail in every way
        raise InputError(f"The files of {name} in {folder} are damaged ({error!r}). Fetch them again.") from error
    public = Split(*(np.flatnonzero(graph[f"{part}_mask"].numpy()) for part in ("train", "val", "test")))
    return replace(labelled_graphs(graph, name, task), given=[public])


def _read_tu(folder: Path, name: str, task: Task | None) -> Dataset:
    """With the files' own labels and ids, as `read_graphs` gives them. PyG numbers both from 0."""
    graphs, labels = InMemoryDataset(), folder / f"{name}_graph_labels.txt"
    data, graphs.slices, _ = read_tu_data(str(folder), name)
    if labels.is_file() and not data.y.is_floating_point():
        data.y = torch.from_numpy(np.loadtxt(labels, int, delimiter=",")).view_as(data.y)
    graphs.data = data
    dataset = labelled_graphs(graphs, name, task)
    return replace(dataset, ids=[str(place + 1) for place in range(len(dataset.ids))])
