"""Show progress bars and tables in the terminal."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic

from dymag_ode.cli.app import console, error_console

_LOG_SECONDS = 10


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """One bar for each stage, on stderr. A log gets a line for each tenth of the folds or trials, and now and then."""
    from rich.progress import BarColumn, Progress, TaskID, TimeElapsedColumn

    columns = "{task.description:9}", BarColumn(), "{task.completed:,}/{task.total:,}", TimeElapsedColumn()
    tasks: dict[str, TaskID] = {}
    tenths: dict[str, int] = {}
    last = monotonic()
    with Progress(*columns, console=error_console, transient=True, disable=not error_console.is_terminal) as bars:

        def show(stage: str, done: int, total: int) -> None:
            nonlocal last
            if stage not in tasks:
                tasks[stage], last = bars.add_task(stage), monotonic()
            bars.update(tasks[stage], completed=done, total=total)
            if not bars.disable:
                return
            if stage in ("Folds", "Trials") and 10 * done // total > tenths.get(stage, 0):
                tenths[stage], last = 10 * done // total, monotonic()
                error_console.print(f"{stage}: {done:,} of {total:,}")
            elif done < total and monotonic() - last > _LOG_SECONDS:
                last = monotonic()
                error_console.print(f"{stage}: {done / total:.0%}")

        yield show


def print_table(title: str, rows: Mapping[str, object]) -> None:
    from rich.table import Table

    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(style="dim")
    table.add_column(overflow="fold")
    for label, value in rows.items():
        table.add_row(label, str(value))
    console.print(title, style="bold", soft_wrap=True)
    console.print(table)
