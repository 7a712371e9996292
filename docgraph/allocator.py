"""How glibc treats freed memory, in the processes that are docgraph's own. Elsewhere these do nothing."""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """Otherwise a step hands its tensors back to the kernel, and spends up to a fifth of its time on page faults."""
    if _GLIBC:
        for option, size in ((_MMAP_THRESHOLD, 2**25), (_TOP_PAD, 2**26), (_TRIM_THRESHOLD, 2**29)):
            _GLIBC.mallopt(option, size)


def release_free_memory() -> None:
    """The holes that freed tensors leave would double a worker's memory over many epochs."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
