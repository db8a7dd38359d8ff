"""Record what decides a study's results, so that it resumes only with the same config and data."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy.exc import DatabaseError

from dymag_ode.datasets.config import PATH_KEYS
from dymag_ode.tuning.storage import database_errors
from dymag_ode.tuning.trials import Search

Signature = dict[str, str]
_METHOD = "features.solver.method"
_RECORD = sqlalchemy.text(
    "SELECT value_json FROM study_user_attributes JOIN studies USING (study_id) "
    "WHERE study_name = :name AND key = 'dymag_ode'"
)


def _dotted(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _dotted(f"{path}{key}.", part)
    else:
        yield path[:-1], value


def signature_of(search: Search) -> Signature:
    """All that decides a trial's result, by dotted key. Paths and devices may differ between machines."""
    flat = {"the data": search.dataset.fingerprint(), "objectives": json.dumps(search.space.objectives)}
    flat |= {f"search.{key}": json.dumps(value, sort_keys=True) for key, value in search.space.search.items()}
    # A later example adds the settings of a field or method that the first does not use.
    for example in [*reversed(search.space.example_configs), search.config]:
        for path, values in (("", example.plain()), ("the code of ", example.code())):
            flat |= {key: json.dumps(value) for key, value in _dotted(path, values)}
    free = {"training.trials", "training.device", "features.device", *(f"data.{key}" for key in PATH_KEYS)}
    return {key: value for key, value in flat.items() if key not in free}


def folder_suffix(signature: Signature) -> str:
    return sha256(json.dumps(signature, sort_keys=True).encode()).hexdigest()[:8]


def first_change(stored: Signature, now: Signature, settings: dict[str, Any]) -> str | None:
    """How a signature differs from a study's. A setting that is newer than the study counts only if it is given."""
    given = {key for key, _ in _dotted("", settings)}
    keys = [key for key in stored | now if key in stored or key in given or key.startswith("search.")]
    if stored.get(_METHOD) == '"dopri5"' and now.get(_METHOD) == '"auto"' and _METHOD not in given:
        keys.remove(_METHOD)  # it was the default, and today's default starts as it
    # A setting comes before the data, which it may have changed.
    for key in sorted(keys, key=lambda key: (not key.startswith("search."), key == "the data")):
        if (old := stored.get(key, "not set")) != (new := now.get(key, "not set")):
            return f"{key}: " + ("its contents differ" if key.startswith("the ") else f"it was {old}, and is now {new}")
    return None


def stored_records(urls: Sequence[sqlalchemy.URL], name: str) -> list[dict[str, Any]]:
    """The format, id and signature of the study `name` in each database that holds one. Nothing is written."""
    records: list[dict[str, Any]] = []
    for url in urls:
        is_file = url.drivername == "sqlite"
        if not is_file or Path(str(url.database)).is_file():
            waiting = {"timeout": 60} if is_file else {"connect_timeout": 20}
            engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=waiting)
            # A database that is new has no tables, and one that is damaged is reported when it is opened.
            with database_errors(), engine.connect() as connection, suppress(DatabaseError, ValueError):
                records += map(json.loads, connection.scalars(_RECORD, {"name": name}))
    return records
