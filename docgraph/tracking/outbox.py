"""Work for MLflow, done in order by a thread of its own, so that an outage or a hang holds nothing up."""

import threading
import time
from collections import deque
from collections.abc import Callable

from docgraph import progress
from docgraph.errors import missing_extra
from docgraph.tracking.client import without_password
from docgraph.waiting import Wait

Action = Callable[[], object]

_TRIES = 3
"""Of an action that fails while the server answers. During an outage there is no limit."""
_OUTAGE_PAUSE = 2
_STALL = 5


class Outbox:
    def __init__(self, ping: Action) -> None:
        self._ping, self._changed = ping, threading.Condition()
        self._actions: deque[Action] = deque()
        self._moved_at, self._is_failing, self._is_closed = 0.0, False, False
        self.refusals = 0
        """How many actions were given up."""
        threading.Thread(target=self._work, daemon=True).start()

    def post(self, action: Action) -> None:
        with self._changed:
            self._actions.append(action)
            self._changed.notify_all()

    def flush(self, patience: float) -> bool:
        """Wait for all that was posted. False once no action has ended for `patience` seconds."""
        wait, self._moved_at = Wait(), time.monotonic()
        with self._changed:
            while self._actions and (still := time.monotonic() - self._moved_at) < patience:
                if still > _STALL:
                    wait.mention("MLflow")
                self._changed.wait(1)
            return not self._actions

    def drop_waiting(self) -> None:
        with self._changed:
            while len(self._actions) > 1:
                self._actions.pop()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._actions or self._is_closed)
            if self._is_closed:
                return
            is_done = self._persist(self._actions[0])
            with self._changed:
                self._actions.popleft()
                self.refusals += not is_done
                self._moved_at = time.monotonic()
                self._changed.notify_all()

    def _persist(self, action: Action) -> bool:
        tries = 0
        while tries < _TRIES and not self._is_closed:
            if not (error := _error_of(action)):
                self._is_failing = False
                return True
            is_outage = _error_of(self._ping) is not None
            tries += not is_outage
            if (is_outage or tries == _TRIES) and not self._is_failing:
                self._is_failing = True
                progress.say(
                    f"MLflow failed ({error[:200]}). Results are kept, and are logged once it works."
                )
            if is_outage:
                time.sleep(_OUTAGE_PAUSE)
        return False


def _error_of(action: Action) -> str | None:
    try:
        action()
    except Exception as error:
        return without_password(missing_extra(error) or str(error) or type(error).__name__)
    return None
