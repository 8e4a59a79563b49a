"""Returning freed memory to the system between the stages of a large run."""

import ctypes
import platform

import pyarrow as pa


def give_back_memory() -> None:
    """Allocators keep what one stage freed, in pieces and threads' pools that the next cannot use."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
