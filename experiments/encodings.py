"""GIN with our features, beside GIN with PyG's random-walk and Laplacian encodings, on scaffold splits.

    python -m experiments.encodings --data-root DIR

DIR holds MoleculeNet's files in molecules/. Each encoding has two candidates, of which the validation rows choose
one. Finished cells are kept in --out, so the command resumes, and several can run at once.
"""

import argparse
from functools import partial
from pathlib import Path

from dymag_ode.config.loader import Loader
from dymag_ode.config.reading import read_settings
from dymag_ode.config.sections import Config
from experiments.cells import evaluate, kept, spread

TASKS = {
    "ESOL, RMSE": ({"path": "delaney-processed.csv", "target": "measured log solubility in mols per litre"}, "rmse"),
    "Lipophilicity, RMSE": ({"path": "Lipophilicity.csv", "target": "exp"}, "rmse"),
    "BACE, ROC-AUC": ({"path": "bace.csv", "smiles": "mol", "target": "Class"}, "roc_auc"),
    "BBBP, ROC-AUC": ({"path": "BBBP.csv", "target": "BBBP"}, "roc_auc"),
}
ENCODINGS = {"None": [], "Random walk": ["random_walk"], "Laplacian": ["laplacian"], "Dynamics": ["dynamics"]}
_WAVE = {"dynamics": "wave", "context": True, "moments": 2}
# Depths and features. The dynamics spend their two candidates on the signal, and the others on the depth.
CANDIDATES = [(2, {}), (4, {})]
OUR_CANDIDATES = [(3, _WAVE | {"signal": "x", "times": 5, "hops": 1}), (3, _WAVE | {"signal": None, "hops": 2})]
SEEDS = 3


def settings(task: str, encoding: str, depth: int, features: dict) -> dict:
    data, metric = TASKS[task]
    return {
        "data": data | {"path": f"molecules/{data['path']}"},
        "features": features,
        "model": {"name": "gin", "inputs": ["attributes", "degree", *ENCODINGS[encoding]], "width": 64, "depth": depth},
        "training": {"folds": 1, "split": "scaffold", "metric": metric, "epochs": 100},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-root", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, default=Path("runs", "encodings"), metavar="DIR")
    arguments = parser.parse_args()
    loader = Loader(arguments.data_root)
    print(f"| Encoding | {' | '.join(TASKS)} | CPU time |\n|{'---|' * (len(TASKS) + 2)}")
    for encoding in ENCODINGS:
        cells = []
        for task in TASKS:
            key = [
                settings(task, encoding, *each) for each in (OUR_CANDIDATES if encoding == "Dynamics" else CANDIDATES)
            ]
            configs = [Config(**read_settings(each, (), arguments.data_root)) for each in key]
            cells.append(kept(arguments.out, key, partial(evaluate, configs, loader, SEEDS)))
        shown = [spread(cell["scores"][cell["metric"]]) if cell else "not run" for cell in cells]
        seconds = sum(cell["cpu_seconds"] for cell in cells if cell)
        print(f"| {encoding} | {' | '.join(shown)} | {seconds:,.0f} s |", flush=True)


if __name__ == "__main__":
    main()
