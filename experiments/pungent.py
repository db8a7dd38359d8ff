"""Which molecules smell pungent? A study over the Graph Nets design space, with and without dynamics.

    python -m experiments.pungent LEFFINGWELL.csv

The file marks five folds, and a further set of molecules that is in none of them. Trials are scored on that set, so
the winner's ROC-AUC over the five folds had no part in choosing it. The studies resume.
"""

import argparse
import ast
import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from torch_geometric.data import Data

import dymag_ode as dm
from dymag_ode.config.reading import read_settings
from dymag_ode.estimators.core.estimator import estimates_of
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.predictor import Predictor
from dymag_ode.estimators.core.registry import make_model
from dymag_ode.tuning.space import Space

ARMS = {"Without dynamics": ["attributes"], "With dynamics": ["attributes", "dynamics"]}
STUDY = {
    "features": {"dynamics": "wave", "signal": "x", "context": True, "times": 5, "hops": 1, "moments": 2},
    "training": {"metric": "roc_auc", "epochs": 40, "patience": 8},
    "search": {
        "model.updates": [
            [],
            ["node"],
            ["edge"],
            ["global"],
            ["edge", "node"],
            ["node", "global"],
            ["edge", "node", "global"],
        ],
        "model.pooling": ["sum", "mean", "max"],
        "model.depth": {"low": 1, "high": 4},
        "model.width": [8, 16, 32, 64],
    },
}


def write_tables(source: Path, out: Path) -> None:
    """study.csv, with the set that scores trials as its validation part, and folds.csv, without that set."""
    raw = pd.read_csv(source)
    table = raw[["smiles"]].assign(
        pungent=[int("pungent" in ast.literal_eval(each)) for each in raw.odor_labels_filtered]
    )
    tested = raw[[f"labels_cv{fold}" for fold in range(5)]].to_numpy() == 0
    aside, fold = ~tested.any(1), tested.argmax(1)
    table.assign(part=np.where(aside, "validation", np.where(fold == 0, "test", "train"))).to_csv(
        out / "study.csv", index=False
    )
    table.assign(part=fold)[~aside].to_csv(out / "folds.csv", index=False)


def parameters(settings: dict, params: dict, graph: Data, model: Predictor) -> int:
    """A trial's count of weights. The first layers learn their sizes from one graph."""
    config = Space(settings).config(params)
    made, items = make_model(config.features, config.model, model.target, "graph"), GraphStore([graph])
    made.inputs.fit(items, np.arange(1))
    estimates_of(made, items)
    return sum(each.numel() for each in made.parameters())


def embeddings(model: Predictor, graphs: list[Data]) -> np.ndarray:
    """What the first fold's last layer reads."""
    seen = []
    with model.models[0].head[-1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        model.models[0].estimates(GraphStore(graphs))
    return torch.cat(seen).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--trials", type=int, default=10, help="in each of the two studies")
    parser.add_argument("--out", type=Path, default=Path("runs", "pungent"), metavar="DIR")
    arguments = parser.parse_args()
    (out := arguments.out).mkdir(parents=True, exist_ok=True)
    write_tables(arguments.file, out)
    table, graphs = pd.read_csv(out / "folds.csv"), dm.read_graphs(out / "folds.csv", quiet=True)
    figure = Figure((12, 3.8), layout="constrained")
    scores, *maps = figure.subplots(1, 3)
    print("| InputTable | The winner | Parameters | Validation | ROC-AUC over five folds |\n|---|---|---|---|---|")
    for (name, inputs), axes in zip(ARMS.items(), maps, strict=True):
        data, folder = {"path": str(out / "study.csv"), "target": "pungent", "split": "part"}, out / inputs[-1]
        settings = read_settings(
            STUDY | {"data": data, "model": {"name": "graph_net", "inputs": inputs, "hidden": [32]}}
        )
        study = dm.tune(settings, trials=arguments.trials, out=folder)
        run = folder / f"trial{study.best_trial.number}"
        if not (run / "metrics.json").exists():
            dm.run(folder / "best.yaml", overrides=[f"data.path={out / 'folds.csv'}", "training.folds=5"], out=run)
        metrics, model = json.loads((run / "metrics.json").read_text()), dm.load(run)
        chosen = ", ".join(f"{key.removeprefix('model.')} {value}" for key, value in study.best_params.items())
        score = "{parameters:,} | {0:.3f} | {mean:.3f} ± {std:.3f}".format(study.best_value, **metrics)
        print(f"| {name} | {chosen} | {score} |", flush=True)

        trials = [trial for trial in study.trials if trial.state.name == "COMPLETE"]
        sizes = [parameters(settings, trial.params, graphs[0], model) for trial in trials]
        scores.scatter(sizes, [trial.value for trial in trials], label=name)
        rows = np.flatnonzero(table.part == 0)
        points, is_pungent = (
            PCA(2).fit_transform(embeddings(model, [graphs[row] for row in rows])),
            table.pungent[rows] == 1,
        )
        axes.scatter(*points[~is_pungent].T, s=8, color="0.7", label="other")
        axes.scatter(*points[is_pungent].T, s=14, color="C3", label="pungent")
        axes.set(title=name, xticks=[], yticks=[])
    scores.set(xscale="log", xlabel="Parameters", ylabel="Validation ROC-AUC")
    scores.tick_params(which="minor", labelbottom=False)
    for axes in (scores, maps[0]):
        axes.legend(loc="lower right")
    figure.savefig(out / "pungent.png", dpi=90)


if __name__ == "__main__":
    main()
