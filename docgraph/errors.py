"""The errors that docgraph reports without a traceback."""

from collections.abc import Iterable


class UserError(ValueError):
    """A user's mistake. The message names the cause and the remedy, and the exit status is 2."""


class TrainingError(RuntimeError):
    """Training went wrong with valid input, as when the loss stops being a number."""


class StorageError(OSError):
    """A disk is full, or a bucket is out of reach. No other cell would fare better, so a sweep stops."""


def one_of(choices: Iterable[object]) -> str:
    """Spell out alternatives for a message: `gat, gcn or sgc`."""
    *others, last = [str(choice) for choice in choices]
    return f"{', '.join(others)} or {last}" if others else last
