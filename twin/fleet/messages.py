"""The keys, headers and values on the fleet's topics. docs/reference/formats.md describes them."""

from collections.abc import Iterator

import numpy as np
from pydantic_core import to_json

from models.outputs import DISPLACEMENT
from twin.fleet.clients import Message
from twin.results import AlarmEvent, Estimates
from twin.store.parts import decimal_places
from twin.util.state_codec import to_tagged

FORMAT_VERSION = 1  # of the messages with estimates and alarms

# These are the names of headers.
SOURCE = "source"  # It names the site's source that the samples came from.
SOURCE_PROBLEM = "trouble"  # In place of samples, it says why that source is out, or is empty if it works.
DRILL = "drill"  # Its presence says that the samples are not real.
ID = "id"  # It is the same whenever a result is sent again.
FORWARDED = "forwarded-from"  # It gives the wrong partition that the message first came on.

_VALUES_A_MESSAGE = 10_000
_LARGEST_DEAD_LETTER_BYTES = 900_000


def key_of(site_name: str) -> bytes:
    return site_name.encode()


def estimate_messages(site_name: str, estimates: Estimates, revised_ns: int = 0) -> Iterator[Message]:
    """Cuts estimates into messages. Those that share their topic name their quantity, and its unit.

    `revised_ns` is when a revision made them.
    """
    quantity = estimates.quantity
    label: dict[str, object]
    if quantity == DISPLACEMENT and not revised_ns:
        label, id_suffix = {}, ""
    else:  # Several quantities share a topic and their times, so the id must tell them apart.
        label, id_suffix = {"quantity": quantity.name, "unit": quantity.unit}, f"-{quantity.name}"
    if revised_ns:
        label, id_suffix = label | {"revised_ns": revised_ns}, f"{id_suffix}-{revised_ns}"
    decimals = decimal_places(quantity)
    rows_a_message = max(1, _VALUES_A_MESSAGE // len(estimates.series))
    for start in range(0, len(estimates.time_ns), rows_a_message):
        rows = slice(start, start + rows_a_message)
        time_ns = estimates.time_ns[rows].tolist()
        body = {
            **label,
            "series": [tuple(series) for series in estimates.series],
            "time_ns": time_ns,
            quantity.column("value"): np.round(estimates.value[rows], decimals).tolist(),
            quantity.column("std"): np.round(estimates.std[rows], decimals).tolist(),
            **{
                name: np.round(array[rows], decimals).tolist()
                for name, array in estimates.load_columns.items()
            },
            "caveats": estimates.caveats[rows].tolist(),
            "relative_to_ns": [zero_ns and int(zero_ns) for zero_ns in estimates.relative_to_ns],
            "delay_s": estimates.delay_s,
            "version": estimates.version,
        }
        yield _message(site_name, f"{time_ns[0]}-{time_ns[-1]}-{estimates.delay_s:g}{id_suffix}", body)


def alarm_message(site_name: str, event: AlarmEvent) -> Message:
    return _message(site_name, event.id, to_tagged(event) | {"time_ns": int(event.time_ns)})


def dead_letter(message: Message, partition: int, reason: str) -> Message:
    """Wraps a message that cannot be used. A large one is cut short, but is whole in the samples' topic."""
    headers = {
        "reason": reason[:500].encode(errors="replace").decode(),
        "partition": str(partition),
        "offset": str(message.offset),
        "bytes": str(len(message.value)),
    }
    return Message(message.key and message.key[:1000], message.value[:_LARGEST_DEAD_LETTER_BYTES], headers)


def _message(site_name: str, message_id: str, body: dict[str, object]) -> Message:
    value = to_json({"format_version": FORMAT_VERSION, "site": site_name} | body, inf_nan_mode="null")
    return Message(key_of(site_name), value, {ID: message_id})
