from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from dymag_ode.cli import main

pytestmark = pytest.mark.usefixtures("empty_folder")


def shown(line, encoding="cp1252", status=0):
    result = CliRunner(charset=encoding).invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_equations_and_help_are_readable_on_a_narrow_console(encoding):
    fields = shown("dynamics", encoding)
    assert "u' = -c" in fields and "gamma" in fields and "\\u" not in fields
    for name in ("", *typer.main.get_command(main).commands):
        assert "Usage" in shown(f"{name} --help", encoding)


def test_a_wide_console_keeps_its_symbols():
    assert "u′ = −c·Lu" in shown("dynamics", "utf-8")


def test_every_command_prints_names_that_the_console_lacks():
    rows = [f"{'C' * size}{tail},{name}" for size in range(1, 11) for tail, name in (("O", "醇"), ("N", "胺"))]
    Path("表.csv").write_text("\n".join(["smiles,类", *rows]), "utf-8")
    small = "--set features.times=2 --set training.folds=2 --set training.epochs=1"
    assert "\\u8868.yaml" in shown("init 表.csv --target 类")
    for line in (
        f"run 表.yaml --out 果 {small}",
        "predict 果 表.csv -o 果.csv",
        "explain 果 表.csv -o 果.png",
        "featurize 表.csv -o 果.npz",
        "plot 表.csv -o 果.svg --times 2",
        f"tune 表.yaml --trials 1 --out 果2 {small} --set search.features.hops=[1,2]",
    ):
        assert "\\u679c" in shown(line)
    assert "\\u65e0" in shown("featurize 无.csv -o out.npz", status=1)
