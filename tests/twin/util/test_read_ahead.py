from itertools import count
from threading import Semaphore

import pytest

from twin.util.read_ahead import read_ahead


def test_items_come_in_order_and_an_error_comes_in_its_place():
    with read_ahead((1 / number for number in (4, 2, 0)), 3) as items:
        assert (next(items), next(items)) == (0.25, 0.5)
        with pytest.raises(ZeroDivisionError):
            next(items)
    with read_ahead(iter(range(5)), 2) as items:
        assert list(items) == [0, 1, 2, 3, 4]


def test_only_so_many_are_computed_before_they_are_taken():
    numbers, computed = count(), Semaphore(0)
    with read_ahead((computed.release() or number for number in numbers), 3):
        assert all(computed.acquire(timeout=10) for _ in range(3))
    assert next(numbers) == 3
