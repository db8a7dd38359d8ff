"""Reporting how far a long job has come."""

import sys
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the work done and the total."""


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


Say = Callable[[str], None]
"""Called with each message for the user, such as what was understood of a file."""


def messages(quiet: bool) -> Say:
    """The `Say` that prints to stderr, or with `quiet` nowhere."""
    return lambda text: None if quiet else print(text, file=sys.stderr)
