"""Running under `ulimit -v`, where libraries that can't map memory may exit or loop."""

import errno
import math
from collections.abc import Iterator
from contextlib import contextmanager

from anamode.core.errors import AnamodeError
from anamode.core.resources import address_space_limit, set_thread_count, thread_count

# Python, NumPy, SciPy and VTK map 0.45 GB before any data are read.
MIN_BYTES = 500_000_000
# A thread maps 0.14 GB for its stack, heap and BLAS buffers, and holds data of its own.
BYTES_PER_THREAD = 750_000_000
# Past this, a library always finds room to load, and only data can run short.
AMPLE_BYTES = 8_000_000_000
_BUFFERED_SIDE = 256  # OpenBLAS multiplies small matrices without its buffer
_SIGNS = ("cannot allocate memory", "can't start new thread", "bad_alloc")


@contextmanager
def within_limit() -> Iterator[None]:
    """Make a shortage of address space end in an error that gives the limit."""
    limit = address_space_limit()
    if limit == math.inf:
        yield
        return
    granted = f"`ulimit -v` grants this process {limit / 1e9:.2f} GB"
    if limit < MIN_BYTES:
        raise AnamodeError(
            f"Not enough memory: {granted}, and anamode needs {MIN_BYTES / 1e9:.2f} GB to start."
        )
    set_thread_count(max(min(thread_count(), int(limit) // BYTES_PER_THREAD), 1))
    try:
        if limit < AMPLE_BYTES:
            _claim_blas_buffers()
        yield
    except Exception as error:
        if not _is_shortage(error):
            raise
        raise AnamodeError(f"Out of memory: {granted}. Grant the job more.") from error


def _claim_blas_buffers() -> None:
    """OpenBLAS maps its buffer on first use, and exits or loops if by then it can't."""
    import numpy as np
    from scipy.linalg.blas import dgemm

    square = np.ones((_BUFFERED_SIDE, _BUFFERED_SIDE))
    dgemm(1.0, square, square @ square)


def _is_shortage(error: BaseException | None) -> bool:
    if error is None or isinstance(error, AnamodeError):
        return False
    return (
        isinstance(error, MemoryError | SystemError)  # C code that fails to say why
        or type(error) is ImportError  # a library that is there, and won't load
        or getattr(error, "errno", None) == errno.ENOMEM
        or any(sign in str(error).lower() for sign in _SIGNS)
        or _is_shortage(error.__cause__ or error.__context__)
    )
