"""Offer the features as a scikit-learn transformer."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch_geometric.data import Batch

from dymag_ode.dynamics.registry import Dynamics, as_fields
from dymag_ode.errors import InputError, SettingError
from dymag_ode.features.api import graph_features, node_features
from dymag_ode.features.names import feature_names, signal_names
from dymag_ode.features.options import FeatureOptions, SourceKind
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.integrate.options import NodeValues, Route, Times
from dymag_ode.integrate.solver import Solver
from dymag_ode.io.columns import all_with_columns, column_names, listed
from dymag_ode.io.molecules.atoms import ATOM_COLUMNS, atom_columns, molecule_graphs
from dymag_ode.io.reader import failures
from dymag_ode.nn.scaling import compress
from dymag_ode.settings import takes_settings

_DEFAULT = FeatureOptions()


@dataclass(eq=False, repr=False)
class DymagTransformer(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that gives one flat row of features for each sample.

    It learns nothing from the data, so it cannot leak across folds. A sample is a graph in any input form, or a SMILES
    string. `transform` returns `[samples, R·T·K·M·S]`, or `[samples, R·T·K·M]` for nodes. The parameters from `sources`
    on are the keywords of `graph_features`, and `fit` validates them.

    Args:
        dynamics: A field or its name, or a list of them.
        graph: If it is set, a sample is instead the index of one of this graph's nodes.
        compress: Take the root of each power and then log(1 + ·), since raw moments span too many orders of magnitude
            for most estimators.

    Raises:
        SettingError: A keyword is unknown or, in `fit`, its value is not allowed.
        InputError: In `fit` or `transform`, a sample is not one graph, or cannot be parsed.

    Examples:
        >>> transformer = dm.DymagTransformer("wave", times=3)
        >>> transformer.fit_transform([nx.path_graph(5), nx.star_graph(4)]).shape
        (2, 180)
        >>> transformer.get_feature_names_out()[0]
        'wave_unit_t1_k1_m1_s1'
    """

    dynamics: Dynamics = "heat"
    graph: Any = None
    compress: bool = True
    sources: SourceKind = "nodes"
    times: Times = _DEFAULT.times
    hops: int = _DEFAULT.hops
    moments: int = _DEFAULT.moments
    orders: int = _DEFAULT.orders
    signal: NodeValues | None = _DEFAULT.signal
    velocity: NodeValues | None = _DEFAULT.velocity
    context: bool = _DEFAULT.context
    laplacian: Laplacian = _DEFAULT.laplacian
    weight: str | None = _DEFAULT.weight
    directed: bool | None = _DEFAULT.directed
    symmetrize: Symmetrize | None = _DEFAULT.symmetrize
    solver: Solver | dict[str, Any] = _DEFAULT.solver
    route: Route = _DEFAULT.route
    check: float | None = _DEFAULT.check
    dtype: torch.dtype | str = _DEFAULT.dtype
    device: torch.device | str | int | None = _DEFAULT.device
    self_loops: bool = _DEFAULT.self_loops
    horizon: float | None = _DEFAULT.horizon

    def _keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FeatureOptions.model_fields}

    def _samples(self, X: Any) -> Any:
        if isinstance(X, Batch):
            return X.to_data_list()
        if isinstance(X, pd.DataFrame | pd.Series | np.ndarray | torch.Tensor):
            if X.shape[1:] not in ((), (1,)):
                raise InputError(f"X has shape {list(X.shape)}, but it must be one column of graphs, SMILES or nodes.")
            return np.asarray(X).ravel().tolist()
        if isinstance(X, str) or not hasattr(X, "__getitem__") or hasattr(X, "edges") or hasattr(X, "is_node_attr"):
            raise InputError(f"X is one {type(X).__name__}. Give a list of samples; for a graph's nodes, set `graph`.")
        return list(X)

    def _features(self, samples: list[Any]) -> torch.Tensor:
        if self.graph is not None:
            return node_features(self.graph, self.fields_, nodes=samples, **self._keywords())
        if any(isinstance(each, torch.Tensor | np.ndarray) for each in (self.signal, self.velocity)):
            raise SettingError("A tensor cannot follow graphs into folds. Give `signal` as a node attribute's name.")
        wanted = self.x_columns_ if "x" in (self.signal, self.velocity) else ()
        if any(isinstance(each, str) for each in samples):
            columns = atom_columns(wanted)
            samples = molecule_graphs([each.strip() if isinstance(each, str) else "" for each in samples], columns)
        for place, sample in enumerate(samples):
            if hasattr(sample, "failure") and (reason := failures([sample])[0]):
                raise InputError(f"Sample {place} could not be read: {reason}. Remove it, with its target.")
        samples = all_with_columns(samples, wanted) if wanted else samples
        return graph_features(samples, self.fields_, sources=self.sources, **self._keywords())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Validate the settings, and find the columns from the first sample."""
        self.fields_, first = as_fields(self.dynamics), self._samples(X)[:1]
        if not first:
            raise InputError("X has no samples.")
        found = column_names(first[0] if self.graph is None else listed(self.graph)[0])
        self.x_columns_ = ATOM_COLUMNS if isinstance(first[0], str) else found
        with torch.no_grad():
            count = self._features(first).shape[1] // len(self.fields_)
        options = FeatureOptions(**self._keywords())
        given = self.dynamics if isinstance(self.dynamics, list | tuple) else [self.dynamics]
        fields = [each if isinstance(each, str) else type(each).__name__.lower() for each in given]
        signals = signal_names(options, count, self.x_columns_)
        self.columns_ = feature_names(fields, signals, options, pooled=self.graph is None)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """`[samples, columns]`"""
        check_is_fitted(self)
        samples = self._samples(X)
        with torch.no_grad():
            features = self._features(samples)
        flat = (compress(features) if self.compress else features).flatten(1).cpu().numpy()
        if flat.shape != (len(samples), len(self.columns_)):
            raise InputError(
                f"{len(samples):,} samples gave features of shape {list(flat.shape)}, where fitting gave "
                f"{len(self.columns_):,} columns. Each sample must be one graph, with the same signal columns."
            )
        return flat

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.columns_, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.one_d_array, tags.input_tags.string = False, True, True
        return tags


# The dataclass writes `__init__`, so it can be decorated only here.
DymagTransformer.__init__ = takes_settings(DymagTransformer.__init__)  # type: ignore[method-assign]
