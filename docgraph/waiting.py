"""Waiting for something else: never in silence, and for as long as the environment allows."""

import os
import random
import time

from docgraph import progress
from docgraph.errors import UserError

WAIT_VARIABLE = "DOCGRAPH_WAIT_SECONDS"
_FIRST_NOTICE, _LONGEST_SILENCE, _LONGEST_PAUSE = 10, 120, 5


def seconds_in(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal() or int(text) < 1:
        raise UserError(f"{variable} is {text!r}; give a whole number of seconds, such as {default}")
    return int(text)


def patience() -> int:
    """How long a sweep waits for a node that fits, and at its end for MLflow."""
    return seconds_in(WAIT_VARIABLE, 1800)


class Wait:
    def __init__(self) -> None:
        self._started, self._next_notice = time.monotonic(), float(_FIRST_NOTICE)
        self._pause = 0.1

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def mention(self, what: str) -> None:
        """Say it now and then, however often this is called."""
        if (seconds := self.seconds) > self._next_notice:
            progress.say(f"Waiting for {what} ({progress.duration(seconds)} so far)")
            self._next_notice = seconds + min(2 * seconds, _LONGEST_SILENCE)

    def pause(self, what: str) -> None:
        """Sleep between two attempts: ever longer, and unevenly, so that rivals fall out of step."""
        self.mention(what)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        time.sleep(random.SystemRandom().uniform(0, self._pause))
