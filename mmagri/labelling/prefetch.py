"""Slow work on photos, done in the background before the user gets to them."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Prefetcher(Generic[Value]):
    """Runs `work(key)` in one thread, and keeps the results of the latest keys. Call it from one thread."""

    def __init__(self, work: Callable[[str], Value], kept: int = 6) -> None:
        self._work, self._kept = work, kept
        self._pool = ThreadPoolExecutor(1)
        self._futures: dict[str, Future[Value]] = {}

    def want(self, keys: Sequence[str]) -> None:
        """Work on these keys, in this order, in place of any that have not been started."""
        for key, future in list(self._futures.items()):
            if future.cancel() or (future.done() and future.exception()):
                del self._futures[key]
        for key in keys[: self._kept]:
            # The latest keys go to the end, which is the part that is kept.
            is_known = key in self._futures
            self._futures[key] = self._futures.pop(key) if is_known else self._pool.submit(self._work, key)
        self._futures = dict(list(self._futures.items())[-self._kept :])

    def is_ready(self, key: str) -> bool:
        return key in self._futures and self._futures[key].done()

    def get(self, key: str) -> Value:
        """Wait for the key's result. Raises whatever the work raised."""
        if key not in self._futures:
            self.want([key])
        return self._futures[key].result()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
