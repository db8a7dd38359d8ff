"""Learn from dynamics on graphs.

Every name is imported on first use, so the command's help needs no torch, and features need no Lightning or Optuna.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dymag_ode.dynamics.base import ODEFunc as ODEFunc
    from dymag_ode.dynamics.fields.damped_wave import DampedWave as DampedWave
    from dymag_ode.dynamics.fields.fisher_kpp import FisherKPP as FisherKPP
    from dymag_ode.dynamics.fields.grand import Grand as Grand
    from dymag_ode.dynamics.fields.grand_pp import GrandPP as GrandPP
    from dymag_ode.dynamics.fields.heat import Heat as Heat
    from dymag_ode.dynamics.fields.kuramoto import Kuramoto as Kuramoto
    from dymag_ode.dynamics.fields.neural import NeuralField as NeuralField
    from dymag_ode.dynamics.fields.schrodinger import Schrodinger as Schrodinger
    from dymag_ode.dynamics.fields.sprott import Sprott as Sprott
    from dymag_ode.dynamics.fields.wave import Wave as Wave
    from dymag_ode.dynamics.registry import register as register
    from dymag_ode.errors import CheckError as CheckError
    from dymag_ode.errors import DymagError as DymagError
    from dymag_ode.errors import FieldError as FieldError
    from dymag_ode.errors import InputError as InputError
    from dymag_ode.errors import LimitError as LimitError
    from dymag_ode.errors import SettingError as SettingError
    from dymag_ode.errors import SolverError as SolverError
    from dymag_ode.estimators.core.lightning import DymagModule as DymagModule
    from dymag_ode.estimators.core.predictor import load as load
    from dymag_ode.evaluation.cross_validation import run as run
    from dymag_ode.evaluation.explain import explain as explain
    from dymag_ode.export.transformer import DymagTransformer as DymagTransformer
    from dymag_ode.features.api import edge_features as edge_features
    from dymag_ode.features.api import graph_features as graph_features
    from dymag_ode.features.api import node_features as node_features
    from dymag_ode.features.transform import AddDymagFeatures as AddDymagFeatures
    from dymag_ode.graph.graph import Graph as Graph
    from dymag_ode.integrate.lyapunov import lyapunov_exponent as lyapunov_exponent
    from dymag_ode.integrate.solve import Solution as Solution
    from dymag_ode.integrate.solve import solve as solve
    from dymag_ode.integrate.solver import Solver as Solver
    from dymag_ode.integrate.stats import record as record
    from dymag_ode.io.read import read_graphs as read_graphs
    from dymag_ode.nn.encoder import DymagEncoder as DymagEncoder
    from dymag_ode.tuning.study import tune as tune

_EXPORTS = {
    "io.read": ["read_graphs"],
    "integrate.lyapunov": ["lyapunov_exponent"],
    "dynamics.base": ["ODEFunc"],
    "dynamics.fields.damped_wave": ["DampedWave"],
    "dynamics.fields.fisher_kpp": ["FisherKPP"],
    "dynamics.fields.grand": ["Grand"],
    "dynamics.fields.grand_pp": ["GrandPP"],
    "dynamics.fields.heat": ["Heat"],
    "dynamics.fields.kuramoto": ["Kuramoto"],
    "dynamics.fields.neural": ["NeuralField"],
    "dynamics.registry": ["register"],
    "dynamics.fields.schrodinger": ["Schrodinger"],
    "dynamics.fields.sprott": ["Sprott"],
    "dynamics.fields.wave": ["Wave"],
    "errors": ["CheckError", "DymagError", "FieldError", "InputError", "LimitError", "SettingError", "SolverError"],
    "features.api": ["edge_features", "graph_features", "node_features"],
    "features.transform": ["AddDymagFeatures"],
    "graph.graph": ["Graph"],
    "integrate.solve": ["Solution", "solve"],
    "integrate.solver": ["Solver"],
    "integrate.stats": ["record"],
    "nn.encoder": ["DymagEncoder"],
    "export.transformer": ["DymagTransformer"],
    "evaluation.explain": ["explain"],
    "estimators.core.lightning": ["DymagModule"],
    "evaluation.cross_validation": ["run"],
    "estimators.core.predictor": ["load"],
    "tuning.study": ["tune"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULES)
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
