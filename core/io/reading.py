"""What every reader shares: naming the file in errors, and surviving a native library's crash."""

import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from anamode.core.errors import AnamodeError, about
from anamode.core.resources import thread_count

Content = TypeVar("Content")

# A reader has hung once it has had this much CPU; the slowest healthy one takes 0.1 s a megabyte.
PATIENCE_SECONDS = 10
PATIENCE_SECONDS_PER_BYTE = 2e-6


@contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into an error that names the file."""
    with about(path):
        try:
            if path.stat().st_size == 0 and path.is_file():
                raise AnamodeError(f"the file is empty; {expected} was expected.")
            yield
        except AnamodeError:
            raise
        except MemoryError:
            raise AnamodeError("there is not enough memory for what its header claims.") from None
        except UnicodeDecodeError as error:
            raise AnamodeError(
                f"not UTF-8 text; {expected} saved as UTF-8 was expected."
            ) from error
        except Exception as error:
            if isinstance(error, OSError) and error.filename:
                other = "" if Path(error.filename).name == path.name else f" ({error.filename})"
                raise AnamodeError(f"{error.strerror}{other}.") from error
            raise damaged(expected, str(error) or type(error).__name__) from error


def damaged(expected: str, detail: str) -> AnamodeError:
    printable = "".join(c if c.isprintable() else " " for c in detail[:400])
    detail = " ".join(printable.split())[:200].rstrip(".")
    return AnamodeError(
        f"cannot be read as {expected}; it is cut off, damaged or in another format ({detail})."
    )


def read_apart(
    read: Callable[[Path], Content], paths: Sequence[Path], expected: str
) -> Iterator[Content]:
    """`read` of each path, in order, done in forked children: one for each granted thread.

    On a damaged file VTK and ITK may crash, loop, or print a complaint and return part of the
    data. Here each of those becomes an error that names the file.
    """
    workers = min(thread_count(), len(paths))
    with ExitStack() as stack:
        pipes = []
        for worker in range(workers):
            receiving, sending = os.pipe()
            pipes.append(stack.enter_context(os.fdopen(receiving, "rb")))
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()  # the child uses none of the threads that Python warns about
            if child == 0:
                _serve(read, paths[worker::workers], sending, [pipe.fileno() for pipe in pipes])
            stack.callback(_stop, child)
            os.close(sending)
        for index, path in enumerate(paths):
            try:
                content, complaint = pickle.load(pipes[index % workers])
            except (EOFError, pickle.UnpicklingError):
                content, complaint = None, "its reader crashed or hung on it"
            if complaint:
                with about(path):
                    raise damaged(expected, complaint)
            if isinstance(content, Exception):
                raise content
            yield content


def _stop(child: int) -> None:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def _serve(
    read: Callable[[Path], object], paths: Sequence[Path], sending: int, inherited: list[int]
) -> NoReturn:
    try:
        for descriptor in inherited:  # so that the parent's death breaks the pipe
            os.close(descriptor)
        printed, printing = os.pipe()
        for descriptor in (printed, printing):
            os.set_blocking(descriptor, False)
        for descriptor in (1, 2):
            os.dup2(printing, descriptor)
        warnings.simplefilter("ignore")
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        with os.fdopen(sending, "wb") as pipe:
            for path in paths:
                pickle.dump(_attempt(read, path, printed), pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()
    finally:
        os._exit(0)


def _attempt(read: Callable[[Path], object], path: Path, printed: int) -> tuple[object, str]:
    """What was read or raised, and the gist of anything that the library printed meanwhile."""
    with suppress(OSError):
        allow_time_for(path.stat().st_size)
    try:
        content = read(path)
    except Exception as error:
        content = error
    try:
        lines = os.read(printed, 1 << 16).decode(errors="replace").strip().splitlines()
    except BlockingIOError:
        return content, ""
    # VTK leads a message with its own source line and the object's address.
    return content, "".join(lines[:1]).split("): ", 1)[-1].split("| ", 1)[-1].removesuffix(
        "\x1b[0m"
    )


def allow_time_for(size: float) -> None:
    """Inside `read_apart`: restart the clock, with enough CPU time to read this many bytes."""
    signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS + PATIENCE_SECONDS_PER_BYTE * size)
