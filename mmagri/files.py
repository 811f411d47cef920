"""Safe output: files appear whole, nothing of the user's is replaced, and a stopped run leaves no parts."""

import json
import os
import shutil
import signal
import threading
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from typing_extensions import Self

from mmagri.errors import InputError

_LOCK_FILE = ".lock"


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Python's default is to die at once, which skips every `finally`. A program's own handler is kept."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    """Make `folder`. Whichever folders that takes are removed again if the block leaves them empty."""
    missing = list(takewhile(lambda path: not path.exists(), [folder, *folder.parents]))
    with _unwinding_on_sigterm():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            if error.errno and not error.filename:  # a full disk does not say where
                error.filename = str(folder)
            raise
        finally:
            for path in missing:
                with suppress(OSError):
                    path.rmdir()


@contextmanager
def _locked(lock_file: Path, output: Path) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    import filelock  # slow to import

    lock = filelock.FileLock(lock_file, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"Another run is writing to {output}. Name another folder.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            lock_file.unlink()
        lock.release()


def refuse_existing(path: Path) -> None:
    """Raise InputError if something has the name that the user chose for a new file."""
    if os.path.lexists(path):
        raise InputError(f"{path} already exists. Name a new file, or delete this one.")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    with _writing_in(path.parent):
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder, which becomes `path` if the block succeeds. `path` must be new or empty."""
    path = path.resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists and is not empty. Name a new folder, or delete this one.")
    # The name follows from `path`, so that the next run finds and clears what a killed one left.
    scratch = path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}.partial")
    with _writing_in(path.parent), _locked(scratch.with_suffix(".lock"), path):
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            yield scratch
            if path.exists():
                path.rmdir()
            scratch.rename(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Make `folder`, keep other runs out of it during the block, and clear what killed writers left."""
    with _writing_in(folder), _locked(folder / _LOCK_FILE, folder):
        _remove_partial_files(folder)
        yield


def _remove_partial_files(folder: Path) -> None:
    for path in filter(Path.is_file, folder.glob(f".{'[0-9a-f]' * 12}.partial*")):
        path.unlink()


class OutputFolder:
    """The guard for a command that writes into a folder which may hold other files.

    `patterns` are globs for all that the command may write. Entering raises InputError if any such file
    exists, unless the same command wrote it about the same `subject` and nobody has changed it since. So a
    run can be repeated, but it neither replaces anything else nor mixes with another run.
    """

    def __init__(self, path: Path, command: str, patterns: Sequence[str], subject: str) -> None:
        self.path, self._patterns = path, patterns
        self._record = path / f".mmagri-{command}"
        self._subject = os.fsencode(subject)
        self._has_begun = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(sole_writer(self.path))
            self._earlier_files()
            self._closing = stack.pop_all()
        return self

    def begin(self) -> None:
        """Remove the earlier run's files. Call it once there is something to write in their place."""
        if not self._has_begun:
            for path in self._earlier_files():
                path.unlink()
            write_bytes(self._record, self._subject)
            self._has_begun = True

    def __exit__(self, *_: object) -> None:
        with self._closing:
            if self._has_begun:
                self._record.touch()  # a file that is newer than the record has been edited

    def _earlier_files(self) -> list[Path]:
        found = {path for pattern in self._patterns for path in self.path.glob(pattern)}
        files = sorted(path for path in found if not path.is_dir())
        is_repeat = self._record.is_file() and self._record.read_bytes() == self._subject
        for path in files:
            if not is_repeat:
                cause = "is not from an earlier run of the same kind on the same input"
            elif max(path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) > self._record.stat().st_mtime_ns:
                cause = "has changed since its run, or that run was killed"
            else:
                continue
            raise InputError(f"{path} {cause}, so it is kept. Name another --out, or delete the old results.")
        return files


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, content: object) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
    # A file name that is not UTF-8 holds lone surrogates, and their backslash form is JSON's own.
    write_bytes(path, text.encode(errors="backslashreplace"))
