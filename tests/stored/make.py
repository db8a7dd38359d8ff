"""Wrote `format1/`, with the package of commit e962136 first on the path.

Never run it again over that folder: users have files like those. A new format gets a folder of its own.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import pandas as pd
from cases import FEATURE_FILES, INPUTS, RUNS, STORED, STUDIES, digraph, new_file, new_graphs

import dymag_ode as dm
from dymag_ode.cli import main
from dymag_ode.config.loader import Loader
from dymag_ode.tuning.study import prepare_search


def write_inputs():
    random, graph = np.random.default_rng(0), digraph(16)
    graph.add_edges_from([(3, 9), (5, 12), (14, 7), (1, 10)])
    nodes = pd.DataFrame({"id": [f"n{node}" for node in graph], "age": random.integers(20, 70, 16)})
    nodes["score"] = np.sort(random.random(16)).round(3)
    nodes["percent"] = (100 * nodes.score).round(1)
    nodes.to_csv("nodes.csv")
    for node, row in nodes.drop(columns="id").iterrows():
        colour = dict(zip("rgb", random.integers(256, size=3).tolist(), strict=True))
        graph.nodes[node].update(row.to_dict() | colour, size=10.0, team=("red", "blue")[node % 2])
    for first, second, edge in graph.edges(data=True):
        edge.update(weight=1 + (first + second) % 3 / 2, flow=round(float(np.sin(first + second)), 3))
    graph = nx.relabel_nodes(graph, dict(nodes.id))
    nx.write_graphml(graph, "network.graphml")
    nx.to_pandas_edgelist(graph)[["source", "target", "flow"]].to_csv("edges.csv", index=False)
    smiles = [f"{'C' * size}{end}" for size in range(1, 6) for end in ("O", "N", "c1ccccc1")]
    smiles += ["OCC", "CCO", "NCCC", "c1ccccc1C", "C(C)CCO", "C[C@H](N)O", "C[C@@H](N)O", "OCCCCC", "C1CC"]
    table = pd.DataFrame({"smiles": smiles, "mass": random.normal(size=len(smiles)).round(2)})
    table.assign(active=table.index % 2, toxic=table.index // 3 % 2).to_csv("molecules.csv", index=False)


def command(*words):
    assert not main(list(map(str, words)), standalone_mode=False)


def save_run(name, settings, graphs):
    run, folder = dm.run(settings, graphs=graphs and graphs()), STORED / "runs" / name
    folder.mkdir(parents=True)
    for file in ("model.json", "model.safetensors"):
        shutil.copy(run.folder / file, folder)
    estimates = dm.load(folder).estimates(new_graphs(name))
    np.savetxt(folder / "estimates.txt", estimates, "%.7g")
    command("predict", folder, *new_file(name), "-o", "predicted.csv")
    pd.read_csv("predicted.csv").to_csv(folder / "predicted.csv", index=False, float_format="%.7g")


def save_study(name, settings, graphs):
    dm.tune(settings, graphs=graphs and graphs(), trials=2)
    (made,), folder = Path("studies").iterdir(), STORED / "studies" / name
    folder.mkdir(parents=True)
    with closing(sqlite3.connect(made / "study.db")) as database:
        (folder / "study.sql").write_text("\n".join(database.iterdump()) + "\n")
    search = prepare_search(settings, Loader(None, graphs and graphs()))
    splits = [[part.tolist() for part in split] for split in (search.outer, *search.splits)]
    facts = {"folder": made.name, "mark": (made / ".study").read_text(), "splits": splits}
    (folder / "facts.json").write_text(json.dumps(facts | {"signals": search.dataset.signals}) + "\n")
    shutil.copy(made / "trials.csv", folder)
    shutil.rmtree(made)


if __name__ == "__main__":
    INPUTS.mkdir(parents=True)
    os.chdir(INPUTS)
    write_inputs()
    with TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(INPUTS, Path(scratch, "inputs")))
        for name, case in RUNS.items():
            save_run(name, *case)
        for name, case in STUDIES.items():
            save_study(name, *case)
        for name, words in FEATURE_FILES.items():
            command("featurize", *words.split(), "-o", STORED / "features" / name)
