"""A stack of residual layers, in which each node reads its own state beside the waveforms of all states."""

import torch
from torch import Tensor, nn

from dymag_ode.dynamics.fields.wave import Wave
from dymag_ode.graph.graph import Graph
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.nn.messages import States
from dymag_ode.nn.waveform_mix import WaveformMix

_SPEED = 0.5**0.5
_INPUT_GAIN = 3.0  # flags and quantiles would otherwise be faint beside the first layer's bias
_USUAL_SPECTRUM = {"sym": 2.0, "combinatorial": 6.0}  # the largest eigenvalue; the second is of molecules
_LEAST_SIZE = 0.02  # a smaller difference between snapshots is not magnified, since their errors would be too


def _distinct_mixes(times: tuple[float, ...], largest: float) -> Tensor:
    """`[rows, rows]`: each column mixes x and its snapshots into a response that is orthogonal to those before it.

    The snapshots themselves are so alike that gradient descent takes many steps to tell them apart.
    """
    rates = _SPEED * torch.linspace(0, largest, 200, dtype=torch.float64).sqrt()
    responses = torch.outer(rates, torch.tensor((0, *times), dtype=torch.float64)).cos() / len(rates) ** 0.5
    gram = responses.T @ responses + _LEAST_SIZE**2 * torch.eye(1 + len(times))
    return torch.linalg.cholesky(gram, upper=True).inverse().float()


class _Layer(nn.Module):
    def __init__(self, width: int, times: tuple[float, ...], dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.waves = WaveformMix(width, Wave(_SPEED), SolveOptions(times=times)) if times else None
        if self.waves is not None:  # at first a channel hears mostly its neighbours
            sizes = torch.tensor([0, *(0.3**order for order in range(len(times)))])
            self.waves.mix.data = sizes[:, None] * torch.randn(len(sizes), width)
        self.update = nn.Sequential(
            nn.Linear(2 * width, width), nn.GELU(), nn.Dropout(dropout), nn.Linear(width, width)
        )

    def forward(self, h: Tensor, graph: Graph, mixes: Tensor) -> Tensor:
        own = self.norm(h)
        heard = own if self.waves is None else self.waves.mixed(own, graph, mixes @ self.waves.mix)
        return h + self.update(torch.cat([own, heard], 1))


class WaveformLayers(nn.Module):
    """Each layer is a waveform convolution, whose linear map is the first one of a small MLP.

    Without `times` nothing flows. If a time is `muted`, the layers read the start in place of its snapshot.
    """

    def __init__(self, width: int, depth: int, times: tuple[float, ...], dropout: float) -> None:
        super().__init__()
        self.times = times
        self.muted: float | None = None
        self.embed, self.norm = nn.LazyLinear(width), nn.LayerNorm(width)
        self.layers = nn.ModuleList(_Layer(width, times, dropout) for _ in range(depth))
        for kind, largest in _USUAL_SPECTRUM.items():
            self.register_buffer(f"{kind}_mixes", _distinct_mixes(times, largest))

    def forward(self, x: Tensor, graph: Graph) -> States:
        h, mixes = self.embed(_INPUT_GAIN * x), self.get_buffer(f"{graph.kind}_mixes")
        if self.muted in self.times:
            read = [0, *(0 if time == self.muted else row for row, time in enumerate(self.times, 1))]
            mixes = torch.zeros_like(mixes).index_add(0, torch.tensor(read, device=mixes.device), mixes)
        for layer in self.layers:
            h = layer(h, graph, mixes)
        return States(self.norm(h))
