"""Make the stepper that a solver's settings ask for."""

import torch
from torch import Tensor

from dymag_ode.graph.derivatives import is_transformed
from dymag_ode.graph.graph import Graph
from dymag_ode.integrate.solver import ADAMS_METHODS, SCIPY_METHODS
from dymag_ode.integrate.step_control import StepControl
from dymag_ode.integrate.steppers.adaptive import AdaptiveStepper
from dymag_ode.integrate.steppers.base import Equation, Stepper
from dymag_ode.integrate.steppers.compiled import CompiledRungeKutta
from dymag_ode.integrate.steppers.fixed import AdamsStepper, FixedStepper, NoisyStepper
from dymag_ode.integrate.steppers.implicit import ScipyStepper, scipy_method
from dymag_ode.integrate.steppers.runge_kutta import RungeKutta
from dymag_ode.integrate.steppers.stiff import AutoStepper, ChebyshevStepper
from dymag_ode.integrate.steppers.tableaux import tableau_of


def make_stepper(
    equation: Equation,
    span: tuple[float, float],
    y: Tensor,
    control: StepControl,
    size: Tensor | float = 1.0,
    gradients: bool = False,
    noise: torch.Generator | None = None,
) -> Stepper:
    """A stepper at the first time of `span`. `noise` is what the field's noise is drawn from, if it has any."""
    name, system = control.solver.method, equation.system
    on_graph = system is not None and isinstance(system.graph, Graph)
    arguments = equation, span[0], y, control, size
    stepper: Stepper
    if name in ADAMS_METHODS:
        return AdamsStepper(*arguments)
    if name in SCIPY_METHODS:
        stepper = ScipyStepper(*arguments)
        stepper.method = scipy_method(name, y)
        return stepper
    if not control.is_fixed:
        # The spectral route fits a polynomial to its solve, which a change of method would make rough.
        may_change = name == "auto" and (on_graph or system is None) and not is_transformed()
        stepper = (AutoStepper if may_change else ChebyshevStepper if name == "rkc" else AdaptiveStepper)(*arguments)
        stepper.horizon, stepper.for_gradients = span[1], gradients
    elif noise is None:
        stepper = FixedStepper(*arguments)
    else:
        stepper = NoisyStepper(*arguments)
        stepper.generator = noise
    if name != "rkc":
        tableau = tableau_of("dopri5" if name == "auto" else name)
        compiles = system is not None and on_graph and control.solver.compile and not is_transformed()
        stepper.method = CompiledRungeKutta(tableau, system) if system and compiles else RungeKutta(tableau)
    return stepper
