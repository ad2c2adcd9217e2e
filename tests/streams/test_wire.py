import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams import wire
from streams.block import Block, RawBlock
from streams.errors import MessageError

START_NS = 1_800_000_000_000_000_000


def text(words):
    return struct.pack("<H", len(words.encode())) + words.encode()


def documented(rows=3, first_ns=START_NS, step_ns=5_000_000, version=1, values=(1, 2, 3, -7999, 5, np.nan)):
    """Written from the table in docs/reference/formats.md."""
    head = b"BTWB" + struct.pack("<HH", version, 1) + struct.pack("<IHBB", rows, 2, 1, 4)
    names = b"".join(map(text, ("north", "Acc_Z", "g", "Dehnung µ", "")))
    return head + names + struct.pack("<qq", first_ns, step_ns) + struct.pack("<6f", *values)


def test_the_documented_layout_is_what_is_read_and_written():
    (raw,) = wire.decode(documented(), missing=[5])
    assert (raw.origin, raw.block.channels, raw.units) == ("north", ("Acc_Z", "Dehnung µ"), ("g", None))
    assert raw.block.time_ns.tolist() == [START_NS, START_NS + 5_000_000, START_NS + 10_000_000]
    np.testing.assert_array_equal(raw.block.values, [[1, 2], [3, np.nan], [np.nan, np.nan]])
    plain = documented(values=range(6))
    assert list(wire.encode(wire.decode(plain))) == [plain]


@pytest.mark.parametrize("rows", [1, 2, 3, 50_000])
@pytest.mark.parametrize("jitter_ns", [1, 1000])
def test_samples_come_back_exactly_in_messages_that_any_broker_takes(rows, jitter_ns):
    rng = np.random.default_rng(rows)
    time_ns = START_NS + 5_000_000 * np.arange(rows) + rng.integers(0, jitter_ns, rows)
    values = 4_500_000 + rng.normal(0, 0.01, (rows, 7))  # a northing, which 32 bits would round to 0.5 m
    values[0, 3] = np.nan
    messages = list(wire.encode([RawBlock("logger", Block(tuple("abcdefg"), time_ns, values))]))
    blocks = [raw.block for message in messages for raw in wire.decode(message)]
    assert max(map(len, messages)) < 1_000_000
    np.testing.assert_array_equal(np.concatenate([block.time_ns for block in blocks]), time_ns)
    np.testing.assert_array_equal(np.concatenate([block.values for block in blocks]), values)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (documented(version=2), "Upgrade"),
        (documented()[:-1], "cut off"),
        (documented(rows=2**32 - 1), "cut off"),
        (documented(rows=0), "an invalid header"),
        (documented() + b"\0", "1 bytes after"),
        (documented(first_ns=-1), "1970 to 2200"),
        (documented(step_ns=2**63 - 1), "1970 to 2200"),
        (documented().replace(b"north", b"nor\xff\xff"), "not UTF-8"),
        (documented() + bytes(4_000_000), "larger than 4 MB"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_bad_message_is_refused_with_its_cause(message, cause):
    with pytest.raises(MessageError, match=cause):
        wire.decode(message)


@settings(max_examples=300)
@given(st.dictionaries(st.integers(0, len(documented()) - 1), st.integers(0, 255), max_size=4))
def test_no_damage_raises_anything_else(changes):
    damaged = bytes(changes.get(place, byte) for place, byte in enumerate(documented()))
    try:
        raw_blocks = wire.decode(damaged)
    except MessageError:
        return
    assert sum(raw.block.values.size for raw in raw_blocks) <= len(damaged) / 4
