"""Every example in the docs runs: a page's blocks go in order, in an empty folder."""

import re
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest
from typer.testing import CliRunner

import dymag_ode as dm
from dymag_ode.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, own_registries):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", scope := ModuleType("page"))
    for folder in ("configs", "examples"):
        shutil.copytree(ROOT / folder, folder)
    for language, title, text in FENCE.findall(page.read_text()):
        if title:
            Path(title).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), vars(scope))
        elif language == "bash":
            for line in text.replace("\\\n", "").splitlines():
                run_line(shlex.split(line, comments=True))


def run_line(words):
    if words[0] == "make":  # these install the project, and run these very tests
        assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
    elif words[0] != "pip":
        result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
        assert (words[0], result.exit_code) == ("dymag-ode", 0), result.output


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: dymag_ode\..*?(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(dm.__all__)


def test_the_readmes_links_lead_somewhere():
    links = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / "README.md").read_text())
    assert links
    assert [link for link in links if not (ROOT / link).exists()] == []
