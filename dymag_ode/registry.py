"""Things by name: fields, models, metrics and formats. A config or a saved run holds names, and imports nothing."""

import inspect
import pkgutil
import sys
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from importlib.metadata import EntryPoints, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from dymag_ode.errors import DymagError, FieldError, SettingError, suggest

PLUG_IN_PREFIX = "dymag_plugin_"


class Registry[Item]:
    """Each file of `package` adds the item of its own name, and is imported when that name is first asked for.

    Other packages may offer items as entry points in `group`. `error` is raised for an item that cannot be added.
    """

    def __init__(
        self, kind: str, package: str, group: str | None = None, error: type[DymagError] = SettingError
    ) -> None:
        self.kind, self.package, self.group, self.error = kind, package, group, error
        self.items: dict[str, Item] = {}
        self._origins: dict[str, str] = {}

    @cached_property
    def built_in(self) -> tuple[str, ...]:
        modules = pkgutil.iter_modules(import_module(self.package).__path__)
        return tuple(sorted(module.name for module in modules if not module.ispkg))

    def _offered(self) -> EntryPoints:
        return entry_points(group=self.group) if self.group else EntryPoints()

    def names(self) -> list[str]:
        return sorted({*self.built_in, *self.items, *self._offered().names})

    def add(self, name: str, item: Item, definition: Any = None) -> Item:
        """`definition` is the class or function behind the item, where that is not the item itself."""
        definition = definition or item
        origin = f"{definition.__module__}.{definition.__qualname__}"
        if name in self.built_in and definition.__module__ != f"{self.package}.{name}":
            raise self.error(f"The name {name!r} is taken by a built-in {self.kind}. Register yours under another.")
        # A notebook cell that is run again defines the same class again, which is no clash.
        if name in self.items and self._origins[name] != origin:
            raise self.error(f"The name {name!r} is taken by {self._origins[name]}. Register yours under another.")
        self.items[name], self._origins[name] = item, origin
        return item

    def __contains__(self, name: object) -> bool:
        return name in self.items or name in self.built_in or name in self._offered().names

    def __getitem__(self, name: str) -> Item:
        if name in self.items:
            return self.items[name]
        if name in self.built_in:
            import_module(f"{self.package}.{name}")
            return self.items[name]
        for entry in self._offered().select(name=name):
            try:
                found = entry.load()
            except Exception as error:
                raise self.error(f"The {self.kind} {name!r} failed to load from {entry.value}: {error!r}.") from error
            return self.items[name] if name in self.items else self.add(name, found)
        raise self.unknown(name)

    def unknown(self, name: object) -> DymagError:
        return SettingError(f"There is no {self.kind} {name!r}. {suggest(name, self.names())}")

    def plug_ins(self) -> dict[str, Item]:
        """The items of others that are registered so far."""
        return {name: item for name, item in self.items.items() if name not in self.built_in}


def code_digest(cls: type) -> str:
    """Changes with the file that defines a class. A notebook has no file, so there it follows the class's methods."""
    try:
        return sha256(Path(inspect.getfile(cls)).read_bytes()).hexdigest()[:16]
    except OSError, TypeError:
        codes = [each.__code__ for each in vars(cls).values() if inspect.isfunction(each)]
        parts = [(each.co_code, each.co_names, [c for c in each.co_consts if not inspect.iscode(c)]) for each in codes]
        return sha256(repr(parts).encode()).hexdigest()[:16]


def load_plugin(path: str | Path) -> None:
    """Run a user's Python file, once, so that the fields and models in it are registered."""
    file = Path(path).resolve()
    name = f"{PLUG_IN_PREFIX}{sha256(bytes(file)).hexdigest()[:12]}"
    if name in sys.modules:
        return
    spec = spec_from_file_location(name, file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise SettingError(f"The plug-in {path} is not a Python file. Give the path of a .py file.")
    sys.modules[name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        raise FieldError(f"The plug-in {path} failed to load: {error!r}. Fix it and try again.") from error
