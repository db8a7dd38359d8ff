"""The tables of the DYMAG paper, beside baselines, and its Figure 1.

    python -m experiments.tables [TABLE[:TASK] ...] --data-root DIR

tables.yaml lists the cells. Finished ones are kept in --out, so the command resumes, and several can run at once.
"""

import argparse
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import torch
import yaml
from matplotlib.figure import Figure

import dymag_ode as dm
from dymag_ode.config.loader import Loader
from dymag_ode.config.reading import read_settings
from dymag_ode.config.sections import Config
from experiments.cells import Cell, evaluate, kept, spread

HERE = Path(__file__).parent
PLAN = yaml.safe_load((HERE / "tables.yaml").read_text())
SEEDS = 3


def candidates(task: dict[str, Any], model: str, root: Path | None, quick: bool) -> list[Config]:
    path = HERE.parent / "configs" / f"{task['config']}.yaml"
    overrides = [*task.get("set", ()), *["training.folds=1"] * (not task.get("ten_folds"))]
    base = Config(**read_settings(path, overrides, root))
    if "random" in task:
        nodes, probability = task["random"]
        data = f"name: er_probability, num_graphs: 20, num_nodes: {nodes}, probability: {probability}"
        overrides += [f"data={{{data}, computed: {base.data.computed}}}", "training.split=graphs"]
    if quick:
        overrides += ["training.epochs=1", "features.moments=1"]
        overrides += ["data.num_graphs=20", "data.num_nodes=20"] * ("random" in task or task["trivial"] == "density")
    inputs = "attributes, degree" if task.get("attributes") else "degree"
    words = {
        "name": model.lower().replace("++", "_pp"),
        "inputs": f"[{inputs}]",
        "walks": f"[random_walk, {inputs}]",
        "dropout": base.model.dropout,
        "trivial": task["trivial"],
    }
    choices = PLAN["models"][model][: 1 if quick or task.get("ten_folds") else None]
    for word, value in words.items():
        choices = [[line.replace(f"{{{word}}}", str(value)) for line in choice] for choice in choices]
    return [Config(**read_settings(path, overrides + choice, root)) for choice in choices]


def shown(cell: Cell | None) -> str:
    if cell is None:
        return "not run"
    scores = cell["scores"]
    if cell["metric"] == "mse":
        power = min(math.floor(math.log10(np.mean(scores["mse"]))), 0)
        error = spread(np.array(scores["mse"]) / 10.0**power, 2)
        return f"{f'({error})e{power}' if power else error}, {np.mean(scores['r2']):z.3f}"
    return spread(scores[cell["metric"]])


def fill(table: str, names: Sequence[str], arguments: argparse.Namespace) -> None:
    columns = []
    for name in names:
        task, loader = {"trivial": "trivial"} | PLAN["tables"][table][name], Loader(arguments.data_root)
        seeds = 1 if arguments.quick or task.get("ten_folds") else SEEDS
        columns.append([])
        for model in PLAN["models"]:
            configs = candidates(task, model, arguments.data_root, arguments.quick)
            key = [
                seeds,
                *(each.plain() | {"data": each.data.model_dump(mode="json", exclude={"path"})} for each in configs),
            ]
            compute = None if arguments.show else partial(evaluate, configs, loader, seeds)
            columns[-1].append(kept(arguments.out, key, compute))
    print(f"\nTable {table}\n\n| Model | {' | '.join(names)} | CPU time |\n|{'---|' * (len(names) + 2)}")
    for model, cells in zip(PLAN["models"], zip(*columns, strict=True), strict=True):
        seconds = sum(cell["cpu_seconds"] for cell in cells if cell)
        print(f"| {model} | {' | '.join(map(shown, cells))} | {seconds:,.0f} s |", flush=True)


def figure_1(path: Path) -> None:
    """Heat's energy from a random node, averaged over 30 Erdős–Rényi graphs of 25 nodes for each p."""
    figure, times = Figure((5.5, 3.4), layout="constrained"), np.linspace(0, 1.5, 61)
    axes, dirac = figure.subplots(), torch.eye(25)[0].repeat(30)  # node 0 of a random graph is a random node
    for p in (0.1, 0.2, 0.3, 0.5, 0.8):
        graphs = [nx.gnp_random_graph(25, p, seed=seed) for seed in range(30)]
        u = dm.solve(graphs, "heat", dirac, times=times[1:], laplacian="combinatorial").u
        axes.plot(times, [1, *u.square().sum((1, 2)) / 30], label=f"p = {p}")
    axes.set(xlabel="t", ylabel="‖u(t)‖²")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)
    print(f"\nFigure 1 is {path}")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="TABLE[:TASK]", help="such as 2, '5:CiteSeer' or figure")
    parser.add_argument("--data-root", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, default=Path("runs", "tables"), metavar="DIR")
    parser.add_argument("--quick", action="store_true", help="one epoch, and small generated graphs: a smoke test")
    parser.add_argument("--show", action="store_true", help="print what is finished, and compute nothing")
    arguments = parser.parse_args(argv)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts or [*PLAN["tables"], "figure"]:
        table, _, name = part.partition(":")
        tasks = PLAN["tables"].get(table, {})
        if part == "figure":
            figure_1(arguments.out / "energy.png")
        elif not tasks or (name and name not in tasks):
            parser.error(f"There is no {part!r}. Choose from: {', '.join(tasks or [*PLAN['tables'], 'figure'])}.")
        else:
            fill(table, [name] if name else [each for each in tasks if not tasks[each].get("extra")], arguments)


if __name__ == "__main__":
    main()
