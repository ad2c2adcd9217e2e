"""Computes an iterator's items in a second thread, while the first uses the earlier ones."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def read_ahead(items: Iterator[Item], count: int) -> Iterator[Iterator[Item]]:
    """Gives the same items, none of which may be None, and keeps up to `count` of them ready.

    An error is raised where its item is taken. Leaving the block waits only for the item that is under way.
    """
    pool, context = ThreadPoolExecutor(1), copy_context()

    def request() -> Future[Item | None]:
        return pool.submit(context.run, lambda: next(items, None))

    def take() -> Item | None:
        requested.append(request())
        return requested.popleft().result()

    requested = deque(request() for _ in range(count))
    try:
        yield iter(take, None)
    finally:
        pool.shutdown(cancel_futures=True)
