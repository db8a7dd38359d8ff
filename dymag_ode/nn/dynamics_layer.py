"""The base of the layers that run dynamics, and can learn their times and rates."""

import copy
from collections.abc import Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.registry import Dynamics, as_fields
from dymag_ode.errors import SettingError, suggest
from dymag_ode.integrate.options import SolveOptions


class DynamicsLayer[Options: SolveOptions](nn.Module):
    """What `learn` names is trained as a logarithm, in `logs`, so rates stay positive and times increasing."""

    def __init__(self, dynamics: Dynamics, options: Options, learn: str | Sequence[str]) -> None:
        super().__init__()
        self.options = options
        self.fields = nn.ModuleList(as_fields(dynamics))
        # Parameters passed as times or signals must reach the optimiser.
        self.given = nn.ParameterDict({key: value for key, value in options if isinstance(value, nn.Parameter)})
        self.rates: list[dict[str, str]] = [{} for _ in self.fields]  # for each field, its rates' keys in `logs`
        self.first_logs: dict[str, Tensor] = {}
        for name in dict.fromkeys([learn] if isinstance(learn, str) else learn):
            self.first_logs |= {key: start.log() for key, start in self._starts(name).items()}
        self.logs = nn.ParameterDict([(key, log.to(options.dtype, copy=True)) for key, log in self.first_logs.items()])

    def _starts(self, name: str) -> dict[str, Tensor]:
        """The positive numbers behind something to learn: the gaps between the times, or each field's rate."""
        if name == "times":
            return {name: torch.tensor((0, *self.options.time_values()), dtype=torch.float64).diff()}
        numbers, starts = [_numbers(field) for field in as_fields(self.fields)], {}
        if not (holders := [place for place, each in enumerate(numbers) if name in each]):
            names = " or ".join(type(field).__name__ for field in self.fields)
            raise SettingError(f"{names} keeps no number {name!r} to learn. {suggest(name, {'times'}.union(*numbers))}")
        for place in holders:
            if not (rate := numbers[place][name]) > 0:
                raise SettingError(f"A learned rate stays positive, so {name} cannot start at {rate}.")
            self.rates[place][name] = key = name if len(holders) == 1 else f"{name}_{place}"
            self.fields[place] = _with_attributes(self.fields[place], {name: rate})
            starts[key] = torch.tensor(rate, dtype=torch.float64)
        return starts

    def learned(self) -> dict[str, Tensor]:
        """The present value of everything in `learn`."""
        return {name: log.double().exp().cumsum(0) if name == "times" else log.exp() for name, log in self.logs.items()}

    def present(self, dtype: torch.dtype) -> tuple[list[ODEFunc], Options]:
        """The fields and the options as they have been learned so far, for a layer whose precision is `dtype`."""
        values, changes = self.learned(), {**self.given, "dtype": torch.promote_types(dtype, torch.float32)}
        if "times" in values:
            changes |= {"times": values["times"], "horizon": None}
        fields: list[Any] = [
            _with_attributes(field, {name: values[key] for name, key in rates.items()}) if rates else field
            for field, rates in zip(self.fields, self.rates, strict=True)
        ]
        return fields, type(self.options)(**dict(self.options) | changes)


def _numbers(field: ODEFunc) -> dict[str, Any]:
    held = {**field.own_attributes(), **field._buffers, **field._parameters}
    return {
        key: value.item() if isinstance(value, Tensor) else value
        for key, value in held.items()
        if (value.dim() == 0 if isinstance(value, Tensor) else isinstance(value, Real) and type(value) is not bool)
    }


def _with_attributes(field: nn.Module, values: dict[str, Any]) -> nn.Module:
    """A view of the field with some attributes replaced. The original is untouched, as the adjoint needs it to be."""
    view = copy.copy(field)
    view._parameters = {key: value for key, value in field._parameters.items() if key not in values}
    view._buffers = {key: value for key, value in field._buffers.items() if key not in values}
    vars(view).update(values)
    return view
