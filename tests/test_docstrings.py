"""Every public name has a docstring with an example, and the example runs."""

import doctest
import inspect

import networkx as nx
import numpy as np
import pytest
import torch

import dymag_ode as dm


@pytest.mark.parametrize("name", dm.__all__)
def test_the_example_runs(name, empty_folder, own_registries):
    """Examples may use `dm`, `nx`, `np` and `torch` without importing them."""
    scope = {"dm": dm, "nx": nx, "np": np, "torch": torch}
    tests = doctest.DocTestFinder().find(getattr(dm, name), name, globs=scope)
    assert ">>>" in vars(getattr(dm, name)).get("__doc__", getattr(dm, name).__doc__)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert [test.name for test in tests if runner.run(test).failed] == []


@pytest.mark.parametrize("name", [name for name in dm.__all__ if not name.endswith("Error")])
def test_every_keyword_is_in_the_signature(name):
    parameters = inspect.signature(getattr(dm, name)).parameters.values()
    is_plain_module = getattr(getattr(dm, name), "__init__", None) is torch.nn.Module.__init__
    assert is_plain_module or [each.name for each in parameters if each.kind == each.VAR_KEYWORD] == []
