"""The public `Solver`: which method integrates a field, and how accurately."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dymag_ode.errors import suggest
from dymag_ode.settings import Settings, with_signature

SCIPY_METHODS = ("bdf", "radau", "scipy_solver")
ADAMS_METHODS = ("explicit_adams", "implicit_adams", "fixed_adams")
STIFF_METHODS = ("rkc", "bdf", "radau")
ADAPTIVE_METHODS = ("auto", "dopri5", "dopri8", "bosh3", "fehlberg2", "adaptive_heun", "rkc", *SCIPY_METHODS)
FIXED_METHODS = ("euler", "midpoint", "heun2", "heun3", "rk4", *ADAMS_METHODS)


def _known(method: str) -> str:
    if method not in (methods := ADAPTIVE_METHODS + FIXED_METHODS):
        raise ValueError(f"there is no method {method!r}. {suggest(method, methods)}")
    return method


Method = Annotated[str, AfterValidator(_known)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@with_signature
class Solver(Settings):
    """Which method integrates a field, and how accurately.

    Args:
        method: `auto` starts as `dopri5`, and changes method if the field turns out stiff. With adaptive steps:
            `dopri5`, `dopri8`, `bosh3`, `fehlberg2`, `adaptive_heun` or `scipy_solver`. For stiff fields: `rkc`, `bdf`
            or `radau`. With fixed steps: `euler`, `midpoint`, `heun2`, `heun3`, `rk4`, `explicit_adams`,
            `implicit_adams` or `fixed_adams`. `bdf`, `radau` and `scipy_solver` are SciPy's, and give no gradients.
        rtol: The relative tolerance of an adaptive method. If this and `atol` are None, the library picks both, and
            tightens them when the result fails its check.
        atol: The absolute tolerance, for starting values of size one or more.
        step_size: The step of a fixed-step method, or the longest step of an adaptive one.
        max_steps: The most steps in one solve, rejected ones included.
        adjoint: Take gradients by the adjoint method, which needs less memory than backpropagation.
        adjoint_method: The method of the backward pass. If this and the next two are None, the backward pass
            differentiates the forward steps themselves. Otherwise None is `method`.
        adjoint_rtol: The relative tolerance of the backward pass. None is `rtol`.
        adjoint_atol: The absolute tolerance of the backward pass. None is `atol`.
        compile: Run each Runge–Kutta step of the direct route under `torch.compile`. The first solve takes tens of
            seconds. Where that fails, as it does without a C++ compiler, the solve warns and runs as usual.
        backend: `"torchdiffeq"` lets its stock `odeint` and `odeint_adjoint` take the steps, to confirm a result.

    Raises:
        SettingError: A setting is unknown or out of range, a fixed-step method has no `step_size`, or two settings
            do not go together.

    Examples:
        >>> solver = dm.Solver("rk4", step_size=0.1)
        >>> dm.solve(nx.path_graph(3), "heat", [1.0, 0.0, 0.0], solver=solver).u.shape
        torch.Size([10, 3, 1])
    """

    method: Method = Field(default="auto", description="A method's name; auto is dopri5 until the field is stiff.")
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
    compile: bool = Field(default=False, description="Run each step of the direct route under torch.compile.")
    backend: Literal["dymag", "torchdiffeq"] = Field(default="dymag", description="Who takes the steps.")

    @model_validator(mode="after")
    def _settings_go_together(self) -> Self:
        for method in (self.method, self.adjoint_method):
            if method in FIXED_METHODS and self.step_size is None:
                raise ValueError(f"{method!r} takes fixed steps, so it needs a step_size, such as step_size=0.05.")
        if self.adjoint_method in (*STIFF_METHODS, *SCIPY_METHODS):
            raise ValueError(f"{self.adjoint_method!r} cannot be the adjoint_method. Leave that out, and set method.")
        if self.backend == "torchdiffeq" and (self.compile or self.method in STIFF_METHODS):
            lacking = "compile=True" if self.compile else f"method {self.method!r}"
            raise ValueError(f"backend='torchdiffeq' has no {lacking}. Leave one of them out.")
        if self.compile and self.method in (*STIFF_METHODS, *SCIPY_METHODS, *ADAMS_METHODS):
            raise ValueError(f"compile=True needs a Runge–Kutta method such as 'dopri5' or 'rk4', not {self.method!r}.")
        return self

    @property
    def is_default(self) -> bool:
        """Whether nothing was chosen but perhaps dopri5, which the default starts as."""
        return vars(self) | {"method": "auto"} == vars(DEFAULT_SOLVER) and self.method in ("auto", "dopri5")

    @property
    def has_continuous_adjoint(self) -> bool:
        """Whether the adjoint integrates an equation of its own. A multistep method's steps do not stand alone."""
        return bool(self.adjoint_method or self.adjoint_rtol or self.adjoint_atol) or self.method in ADAMS_METHODS


DEFAULT_SOLVER = Solver()
