"""Find out whether a field has kinks, such as ReLU's, from the operations that autograd records for it."""

import re
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from dymag_ode.dynamics.system import System
from dymag_ode.errors import FieldError

_KINKED = re.compile(
    r"(Relu|LeakyRelu|PreluKernel|Threshold|Hardtanh|Abs|Clamp(Min|Max)?|Where|A?(max|min)(imum)?)Backward", re.I
)


@torch.enable_grad()
def has_kinks(system: System, y: Tensor, elapsed: float) -> bool:
    """Whether the state passes through an operation whose derivative jumps. A kink in a parameter alone is none."""
    try:
        slope = system.derivative(elapsed, state := y.detach().requires_grad_())
    except FieldError:  # it leaves torch, and has no gradient to get wrong
        return False
    users: defaultdict[Any, list[Any]] = defaultdict(list)
    stack: list[Any] = [slope.grad_fn] if slope.grad_fn else []
    while stack:
        for source, _ in (node := stack.pop()).next_functions:
            if source is not None:
                stack += [] if source in users else [source]
                users[source].append(node)
    stack = [node for node in users if getattr(node, "variable", None) is state]
    while stack:
        if _KINKED.match((node := stack.pop()).name()):
            return True
        stack += users.pop(node, [])
    return False
