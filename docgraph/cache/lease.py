"""A lock in a bucket, which needs neither renames nor conditional writes.

A contender writes a claim, and then lists the claims. Of two contenders at least one sees the other, and whoever
sees a rival withdraws. The holder keeps rewriting its claim, and a claim that has grown old is ignored. Ages
come from the server's clock alone.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from docgraph.cache.bucket import Bucket
from docgraph.errors import StorageError
from docgraph.waiting import seconds_in

_RENEWALS = 6
"""In the time that a claim lasts."""


@contextmanager
def lease(claims: Bucket, name: str) -> Iterator[bool]:
    """Whether the lock was free, and is now held."""
    seconds, released = seconds_in("DOCGRAPH_LOCK_SECONDS", 60), threading.Event()
    claim = f"{name}.{secrets.token_hex(8)}.{seconds}"

    def renew() -> None:
        while not released.wait(seconds / _RENEWALS):
            with suppress(StorageError):
                claims.write(claim, b"claim")

    renewer = threading.Thread(target=renew, daemon=True)
    claims.write(claim, b"claim")
    renewer.start()
    try:
        yield [live for live in _live(claims, claim) if live.startswith(f"{name}.")] == [claim]
    finally:
        released.set()
        renewer.join()
        with suppress(StorageError):  # it expires
            claims.delete(claim)


def _live(claims: Bucket, own: str) -> Iterator[str]:
    """The claims of living processes. The others are deleted."""
    written = {found.name: found.modified for found in claims.objects()}
    for claim, modified in written.items():
        seconds = claim.rpartition(".")[2]
        if seconds.isdecimal() and written.get(own, 0) - modified > int(seconds):
            claims.delete(claim)
        else:
            yield claim
