"""Where a stage's trials come from: a list for a grid, or a search."""

from collections import deque
from collections.abc import Callable, Iterable

from docgraph.pipeline.record import Trial


class Feed:
    """Hands out trials, and hears how each one ended."""

    stops_poor_trials = False

    def __init__(self, trials: Iterable[Trial], settle: Callable[[Trial, str | None], None]) -> None:
        self.waiting, self._settle = deque(trials), settle

    def next(self) -> Trial | None:
        return self.waiting.popleft() if self.waiting else None

    def may_stop(self, trial: Trial) -> bool:
        return False

    def ended(self, trial: Trial, error: str | None) -> None:
        self._settle(trial, error)

    def stopped(self, trial: Trial, epoch: int, score: float) -> None:
        """It was cut short, and has no result."""
