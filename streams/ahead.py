"""Lets a second core make the next item of an iterator."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

_Item = TypeVar("_Item")


def ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """The same items and errors in the same order. Each is made while the one before is in use."""
    source = iter(items)
    made = list(islice(source, 1))  # in this thread, where Ctrl-C reaches it: it may survey every file
    with ThreadPoolExecutor(1) as maker:
        while made:
            coming = maker.submit(list, islice(source, 1))
            yield made.pop()
            made = coming.result()
