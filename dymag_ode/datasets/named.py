"""Load TU and Planetoid data sets by name, from a data root, which is only read, or else from the user's cache."""

import io
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from filelock import FileLock
from platformdirs import user_cache_path
from torch_geometric.data import InMemoryDataset
from torch_geometric.datasets import Planetoid, TUDataset
from torch_geometric.io import fs, read_planetoid_data, read_tu_data

from dymag_ode.datasets.dataset import Dataset, Split
from dymag_ode.datasets.generated import GENERATED
from dymag_ode.datasets.labelled import labelled_graphs
from dymag_ode.datasets.planetoid import PLANETOID, planetoid_files, require_published
from dymag_ode.datasets.splits import read_folds
from dymag_ode.datasets.target import Task
from dymag_ode.errors import InputError, SettingError, suggest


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
        place, files = Path("planetoid", name, "raw"), planetoid_files(name)
    else:
        place, files = Path("tu", name, "raw"), [f"{name}_A.txt", f"{name}_graph_indicator.txt"]

    folder = next((each / place for each in roots if all((each / place / file).is_file() for file in files)), None)
    if folder is None:
        folder = roots[-1] / place
        try:
            _download(name, folder)
        except InputError:
            raise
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
        if folder.exists():
            return
        with TemporaryDirectory() as plain:
            if name in PLANETOID:  # PyG's own class would open the pickles at once
                raw = Path(plain)
                for file in planetoid_files(name):
                    fs.cp(f"{Planetoid.url}/{file}", plain, log=False)
                require_published(raw, name)
            else:
                raw = Path(TUDataset(plain, name).raw_dir)
            shutil.copytree(raw, Path(draft, "raw")).rename(folder)


@contextmanager
def _plain_folder(files: Iterable[Path]) -> Iterator[str]:
    """A folder with copies of the files. PyG takes a path for a pattern, and finds nothing if it holds a `[`."""
    with TemporaryDirectory() as folder:
        for file in files:
            shutil.copyfile(file, Path(folder, file.name))
        yield folder


def _read_planetoid(folder: Path, name: str, task: Task | None) -> Dataset:
    try:
        with _plain_folder(folder / file for file in planetoid_files(name)) as copies:
            require_published(Path(copies), name)
            graph = read_planetoid_data(copies, name)
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    except (ValueError, IndexError, RuntimeError) as error:  # from the list of test nodes
        raise InputError(f"The files of {name} in {folder} are damaged ({error!r}). Fetch them again.") from error
    public = Split(*(np.flatnonzero(graph[f"{part}_mask"].numpy()) for part in ("train", "val", "test")))
    return replace(labelled_graphs(graph, name, task), given=[public])


def _read_tu(folder: Path, name: str, task: Task | None) -> Dataset:
    """With the files' own labels and ids, as `read_graphs` gives them. PyG numbers both from 0."""
    graphs, labels = InMemoryDataset(), folder / f"{name}_graph_labels.txt"
    with _plain_folder(folder.glob(f"{name}_*.txt")) as copies:
        data, slices, _ = read_tu_data(copies, name)
    count = len(slices["x"]) - 1 if "x" in slices else len(data._num_nodes)
    for key in slices.keys() & {"edge_index", "edge_attr"}:  # PyG's stop at the last graph that has an edge
        slices[key] = torch.cat([slices[key], slices[key][-1].repeat(count + 1 - len(slices[key]))])
    graphs.slices = slices
    if labels.is_file() and not data.y.is_floating_point():
        data.y = torch.from_numpy(np.loadtxt(labels, int, delimiter=",")).view_as(data.y)
    graphs.data = data
    dataset = labelled_graphs(graphs, name, task)
    return replace(dataset, ids=[str(place + 1) for place in range(len(dataset.ids))])
