"""Decoded photos in a nameless temporary file, so that memory does not grow with their number."""

import os
import pickle
import tempfile
import weakref
from contextlib import suppress
from typing import IO, Any

import numpy as np

Maps = dict[str, np.ndarray]


class DiskCache:
    """Keeps what comes first, up to `limit_mb`. Each worker process has a file of its own."""

    def __init__(self, limit_mb: int) -> None:
        self.limit_mb, self._owner = limit_mb, os.getpid()
        self._file: IO[bytes] | None = None
        self._spans: dict[str, tuple[int, int]] = {}
        self._used = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskCache, (self.limit_mb,)

    def get(self, name: str) -> Maps | None:
        if self._file is None or name not in self._spans:
            return None
        return pickle.loads(os.pread(self._file.fileno(), *self._spans[name]))  # only what `put` wrote

    def put(self, name: str, maps: Maps) -> None:
        if self._owner != os.getpid():  # forked, and the file is the parent's
            self._owner, self._file, self._spans, self._used = os.getpid(), None, {}, 0
        if self._used >= self.limit_mb * 2**20:
            return
        content = pickle.dumps(maps)
        with suppress(OSError):  # without room, the photo is decoded each time
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            if os.pwrite(self._file.fileno(), content, self._used) == len(content):
                self._spans[name] = len(content), self._used
        self._used += len(content)
