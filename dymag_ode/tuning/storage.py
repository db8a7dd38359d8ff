"""Connect to a study's database, and hand out its trials among workers.

A worker holds a lock for as long as its trial runs. The system frees a dead process's locks, so a running trial whose
lock is free was cut off, and a study resumes at once, with no heartbeat to wait for.
"""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from time import sleep

import optuna
import sqlalchemy
from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError, UpdateFinishedTrialError
from optuna.trial import TrialState
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from dymag_ode.errors import DymagError, SettingError, import_extra
from dymag_ode.files import atomic_path, make_folder
from dymag_ode.tuning.trials import INTERRUPTED, is_done

DATABASE = "study.db"


def storage_url(given: str | None, folder: Path) -> sqlalchemy.URL:
    """No message repeats the URL, which may hold a password."""
    if given is None:
        return sqlalchemy.URL.create("sqlite", database=str(folder.resolve() / DATABASE))
    with suppress(ArgumentError, ValueError):
        url = sqlalchemy.make_url(given)
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url.set(database=str(Path(str(url.database)).resolve()))
        if url.get_backend_name() in ("postgres", "postgresql") and given.count("@") <= 1:
            import_extra("psycopg", "postgres")
            return url.set(drivername="postgresql+psycopg")
    raise SettingError(
        "The storage must be sqlite:///FILE or postgresql://USER@HOST/DATABASE. Write any other @ as %40."
    )


@contextmanager
def database_errors() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, StorageInternalError) as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", None) or type(error).__name__
        raise DymagError(
            f"The study's database failed: {' '.join(str(cause).split())}. Check it, then repeat the command to resume."
        ) from None


@contextmanager
def damaged_database() -> Iterator[None]:
    """Around Optuna's first reading of a database, where a stray byte or another schema fails in many ways."""
    try:
        yield
    except (ValueError, LookupError, RuntimeError) as error:
        raise DymagError(
            f"The study's database is damaged, or is from another version of Optuna ({error!s:.300}). Restore or "
            "upgrade it, or choose another --out."
        ) from None


class Storage:
    """One process's connection to one study in a database."""

    def __init__(self, url: sqlalchemy.URL, name: str) -> None:
        self.name, self._connection = name, None
        if url.drivername == "sqlite":
            file = Path(str(url.database))
            self._locks = file.with_name(f".{file.name}.locks")
            make_folder(self._locks)
            engine = {"connect_args": {"timeout": 60}}
        else:
            engine = {"connect_args": {"connect_timeout": 20}}
            self._connection = sqlalchemy.create_engine(
                url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool, **engine
            ).connect()
            # Let the server notice a machine that vanished within a minute or two, and free its locks.
            self._connection.exec_driver_sql("SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10")
        with self.lock("tables"), damaged_database():
            if url.drivername == "sqlite" and not file.exists():
                with atomic_path(file) as draft:
                    optuna.storages.RDBStorage(str(url.set(database=str(draft)))).engine.dispose()
            self.database = optuna.storages.RDBStorage(url.render_as_string(hide_password=False), engine)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Yields whether the lock was taken, which it always is after waiting."""
        key = int.from_bytes(sha256(name.encode()).digest()[:7])
        with ExitStack() as held:
            if self._connection is None:
                try:
                    held.enter_context(FileLock(self._locks / f"{key:x}", timeout=-1 if wait else 0))
                    taken = True
                except Timeout:
                    taken = False
            else:
                ask = self._connection.exec_driver_sql
                taken = ask(f"SELECT pg_{'' if wait else 'try_'}advisory_lock({key})").scalar() is not False
                if taken:
                    held.callback(ask, f"SELECT pg_advisory_unlock({key})")
            yield taken

    def _mark_interrupted(self, study: optuna.Study) -> None:
        """Mark the running trials that have no live worker as interrupted."""
        for trial in study.get_trials(False, [TrialState.RUNNING]):
            with self.lock(f"{self.name}/{trial.number}", wait=False) as free, suppress(UpdateFinishedTrialError):
                if free:
                    self.database.set_trial_user_attr(trial._trial_id, "reason", INTERRUPTED)
                    self.database.set_trial_state_values(trial._trial_id, TrialState.FAIL)

    def trials_to_run(self, study: optuna.Study, total: int) -> Generator[tuple[int, optuna.Trial | None]]:
        """The count of trials done, with a trial to run, or None while other workers run the last ones.

        Ends when `total` are done. Each trial must be finished before the next is asked for.
        """
        while True:
            with ExitStack() as held:
                with self.lock(self.name):
                    self._mark_interrupted(study)
                    trials = study.get_trials(False)
                    done, running = sum(map(is_done, trials)), sum(each.state == TrialState.RUNNING for each in trials)
                    trial = study.ask() if done + running < total else None
                    if trial is not None:
                        held.enter_context(self.lock(f"{self.name}/{trial.number}"))
                yield done, trial
            if trial is None:
                if done >= total:
                    return
                sleep(0.3)
