"""A config's `data` section: what to learn from."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from dymag_ode.datasets.generated import GENERATED
from dymag_ode.datasets.target import Task
from dymag_ode.datasets.targets.catalogue import TARGETS
from dymag_ode.errors import suggest
from dymag_ode.features.options import Count
from dymag_ode.io.options import ReadOptions

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, lt=1)]

PATH_KEYS = ("path", "nodes", "graphs")
TARGET_KEYS = ("task", "computed", "edge_target")
_GENERATOR_KEYS = {"num_graphs", "num_nodes", "seed"}


class DataConfig(ReadOptions):
    """What to learn from: a data set by `name`, or a file by `path` with the keywords of `read_graphs`."""

    name: str = Field(default="sbm_blocks", description="A TU or Planetoid data set, sbm_blocks or er_probability.")
    path: Path | None = Field(default=None, description="A file or a folder of your own.")
    task: Task | None = Field(default=None, description="None reads it off the target's values.")
    computed: str | None = Field(default=None, description="A target to compute from the graphs, such as curvature.")
    edge_target: str | None = Field(default=None, description="The edge attribute, or column, that is the target.")
    probability: Share | None = Field(default=None, description="One p for all Erdős–Rényi graphs.")
    num_graphs: Count = Field(default=1000, le=10**6, description="How many graphs a generated task has.")
    num_nodes: Count = Field(default=100, le=20_000, description="How many nodes each generated graph has.")
    seed: Seed = Field(default=0, description="Seeds the generated graphs.")

    @property
    def derived(self) -> bool:
        """Whether the data's own target gives way to another."""
        return bool(self.computed or self.edge_target)

    def relevant(self) -> set[str]:
        """The keys that apply to this kind of data."""
        if self.path:
            return {"path", *TARGET_KEYS, *ReadOptions.model_fields}
        generator = _GENERATOR_KEYS | ({"probability"} if self.name == "er_probability" else set())
        whole_x = {"columns"} if self.columns == ("x",) else set()  # keeps a copy of the target in `graphs=`
        return {"name", *whole_x, *TARGET_KEYS, *(generator if self.name in GENERATED else ())}

    @model_validator(mode="after")
    def _keys_apply(self) -> Self:
        for key in sorted(self.model_fields_set - self.relevant() - {"path"}):
            use = "data.path" if key in ReadOptions.model_fields else " and ".join(GENERATED)
            use = "er_probability" if key == "probability" else use
            cause = "give a name or a path, not both" if key == "name" else f"{key} goes only with {use}"
            raise ValueError(f"{cause}. Remove data.{key}.")
        if self.computed and self.computed not in TARGETS:
            raise ValueError(f"there is no computed target {self.computed!r}. {suggest(self.computed, TARGETS)}")
        if sum(map(bool, (self.target, self.computed, self.edge_target))) > 1:
            raise ValueError("give only one of target, computed and edge_target.")
        if self.probability and not self.computed:
            raise ValueError("with one probability for all graphs, p is no target. Set data.computed.")
        return self

    def reading(self) -> ReadOptions:
        return ReadOptions(**self.keywords(ReadOptions))
