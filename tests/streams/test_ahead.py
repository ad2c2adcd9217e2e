from threading import Event, get_ident

import pytest

from streams.ahead import ahead


def test_items_and_an_error_come_in_their_order():
    def items():
        yield from (None, [], 3)
        raise LookupError("the fourth")

    found = ahead(items())
    assert [next(found) for _ in range(3)] == [None, [], 3]
    with pytest.raises(LookupError, match="the fourth"):
        next(found)


def test_one_item_is_made_ahead_and_no_more():
    made = [Event() for _ in range(3)]
    found = ahead(each.set() for each in made)
    next(found)
    assert made[1].wait(60)
    found.close()
    assert not made[2].is_set()


def test_the_first_item_is_made_where_ctrl_c_can_stop_it():
    """It takes as long as a survey of all the files does."""
    first, second = ahead(get_ident() for _ in range(2))
    assert first == get_ident() != second
