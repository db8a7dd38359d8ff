"""The public `Solver`: which method integrates a field, and how accurately."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from dymag_ode.errors import suggest
from dymag_ode.settings import Settings, with_signature

ADAPTIVE_METHODS = ("dopri5", "dopri8", "bosh3", "fehlberg2", "adaptive_heun", "scipy_solver")
FIXED_METHODS = ("euler", "midpoint", "heun2", "heun3", "rk4", "explicit_adams", "implicit_adams", "fixed_adams")


def _known(method: str) -> str:
    if method not in (methods := ADAPTIVE_METHODS + FIXED_METHODS):
        raise ValueError(f"torchdiffeq has no method {method!r}. {suggest(method, methods)}")
    return method


Method = Annotated[str, AfterValidator(_known)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@with_signature
class Solver(Settings):
    """Which method integrates a field, and how accurately.

    The methods are torchdiffeq's. The package takes the steps itself, with torchdiffeq's tableaux and step control, and
    never calls `odeint`. `scipy_solver` goes through torchdiffeq's SciPy wrapper, and gives no gradients.

    Args:
        method: With adaptive steps: `dopri5`, `dopri8`, `bosh3`, `fehlberg2`, `adaptive_heun` or `scipy_solver`. With
            fixed steps: `euler`, `midpoint`, `heun2`, `heun3`, `rk4`, `explicit_adams`, `implicit_adams` or
            `fixed_adams`.
        rtol: The relative tolerance of an adaptive method. If this and `atol` are None, the library picks both, and
            tightens them when the result fails its check.
        atol: The absolute tolerance, for starting values of size one or more.
        step_size: The step of a fixed-step method, or the longest step of an adaptive one.
        max_steps: The most steps in one solve, rejected ones included.
        adjoint: Take gradients by the adjoint method, which needs less memory than backpropagation.
        adjoint_method: The method of the backward pass. None is `method`.
        adjoint_rtol: The relative tolerance of the backward pass. None is `rtol`.
        adjoint_atol: The absolute tolerance of the backward pass. None is `atol`.

    Raises:
        SettingError: A setting is unknown or out of range, or a fixed-step method has no `step_size`.

    Examples:
        >>> solver = dm.Solver("rk4", step_size=0.1)
        >>> dm.solve(nx.path_graph(3), "heat", [1.0, 0.0, 0.0], solver=solver).u.shape
        torch.Size([10, 3, 1])
    """

    method: Method = Field(default="dopri5", description="The name of one of torchdiffeq's methods.")
    rtol: Positive | None = Field(default=None, description="Relative tolerance of an adaptive method.")
    atol: Positive | None = Field(default=None, description="Absolute tolerance, for a source of size one or more.")
    step_size: Positive | None = Field(
        default=None, description="The step of a fixed-step method; the longest step of an adaptive one."
    )
    max_steps: int = Field(default=10_000, gt=0, description="The most steps in one solve, rejected ones included.")
    adjoint: bool = Field(default=False, description="Take gradients by the adjoint instead of backpropagation.")
    adjoint_method: Method | None = Field(default=None, description="The backward pass's method; None is `method`.")
    adjoint_rtol: Positive | None = Field(default=None, description="The backward pass's rtol; None is `rtol`.")
    adjoint_atol: Positive | None = Field(default=None, description="The backward pass's atol; None is `atol`.")

    @model_validator(mode="after")
    def _fixed_methods_have_a_step(self) -> Self:
        for method in (self.method, self.adjoint_method):
            if method in FIXED_METHODS and self.step_size is None:
                raise ValueError(f"{method!r} takes fixed steps, so it needs a step_size, such as step_size=0.05.")
        return self


DEFAULT_SOLVER = Solver()
