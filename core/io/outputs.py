"""All-or-nothing writing: files are staged under temporary names, then renamed together."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from anamode.core.errors import AnamodeError

Piece = bytes | memoryview

_CREATE_ATTEMPTS = 10


@dataclass
class _Batch:
    staged: dict[Path, Path] = field(default_factory=dict)  # temporary name: final name
    new_folders: list[Path] = field(default_factory=list)


_current: ContextVar[_Batch | None] = ContextVar("batch", default=None)


@contextmanager
def together() -> Iterator[None]:
    """Files written inside the block appear when it ends, or not at all if it fails.

    An inner block stands alone, which suits one subject's outputs among many.
    """
    batch = _Batch()
    token = _current.set(batch)
    try:
        yield
        for temporary, final in batch.staged.items():
            with _blaming(final):
                temporary.replace(final)
    except BaseException:
        for temporary in batch.staged:
            with suppress(OSError):
                temporary.unlink()
        for folder in reversed(batch.new_folders):
            with suppress(OSError):  # another job has put files there
                folder.rmdir()
        raise
    finally:
        _current.reset(token)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A temporary name to write instead of `path`: beside it, hidden, with the same suffix."""
    batch = _current.get()
    if batch is None:
        with together(), staged(path) as temporary:
            yield temporary
        return
    with _blaming(path):
        final = Path(os.path.realpath(path))
        _check_replaceable(path)
        temporary = final.with_name(f".anamode-{os.urandom(8).hex()}{path.suffix.lower()}")
        batch.staged[temporary] = final
        _create(temporary, batch)
        yield temporary
        with suppress(FileNotFoundError):  # a private file stays private when it is replaced
            temporary.chmod(final.stat().st_mode)


def _create(temporary: Path, batch: _Batch) -> None:
    """Make the file and its folders, again if a failing job beside this one removes them."""
    for attempts_left in reversed(range(_CREATE_ATTEMPTS)):
        try:
            if not temporary.parent.is_dir():
                batch.new_folders += [p for p in reversed(temporary.parents) if not p.exists()]
                temporary.parent.mkdir(parents=True, exist_ok=True)
            temporary.touch(exist_ok=False)
            return
        except (FileNotFoundError, FileExistsError):
            if not attempts_left:
                raise


def write_bytes(path: Path, *pieces: Piece) -> None:
    # The staged file is empty already, and ext4 flushes any that is truncated as it closes.
    with staged(path) as temporary, temporary.open("r+b") as file:
        file.writelines(pieces)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any slow work, outputs that clash, overwrite an input or can't be written."""
    sources = {_identity(path) for path in inputs}
    seen = set()
    for path in outputs:
        with _blaming(path):
            final = Path(os.path.realpath(path))
            if final in seen:
                raise AnamodeError(f"{path} is named as two outputs. Give each its own name.")
            seen.add(final)
            _check_replaceable(path)
            if final.exists() and _identity(final) in sources:
                raise AnamodeError(f"{path} is also an input. Choose another name for the output.")
            check_folder(final.parent)


def check_folder(folder: Path) -> None:
    """Refuse a folder that can be neither written nor made."""
    with _blaming(folder):
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise AnamodeError(f"Cannot write in {folder}: {existing} is a file, not a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise AnamodeError(f"Cannot write in {folder}: no permission to write in {existing}.")


def _check_replaceable(path: Path) -> None:
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise AnamodeError(f"{path} is {kind}; a file name was expected.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AnamodeError(f"Cannot write {path}: {error.strerror or error}.") from error
