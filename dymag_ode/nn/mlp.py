"""The paper's head: a small MLP."""

from collections.abc import Sequence

from torch import Tensor, nn

from dymag_ode.graph.memory import require_memory

_COPIES = 7  # of a weight in training: itself, its gradient, AdamW's two averages and two temporaries, the best so far


class _Layer(nn.LazyLinear):
    """Refuses an input so wide that the weights could not be trained. It then becomes a plain `nn.Linear`."""

    def initialize_parameters(self, input: Tensor) -> None:
        if self.has_uninitialized_params():
            inputs, outputs = input.shape[-1], self.out_features
            what, remedy = f"A layer from {inputs:,} to {outputs:,} units", "Lower model.hidden, or use fewer features."
            require_memory(_COPIES * inputs * outputs * input.element_size(), what, remedy, input.device)
        super().initialize_parameters(input)


def mlp(hidden: Sequence[int], dropout: float, outputs: int) -> nn.Sequential:
    """It takes the width of its input from the first batch, or from a state dict."""
    layers: list[nn.Module] = []
    for width in hidden:
        layers += [_Layer(width), nn.LeakyReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, _Layer(outputs))
