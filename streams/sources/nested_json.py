"""Flattens nested JSON into records of a time and columns. docs/how-to/inputs.md lists the layouts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

Record = dict[str, Any]


@dataclass(frozen=True)
class JsonPaths:
    """Where a message holds what. A path is keys, or places in a list from 0, joined by dots."""

    records: str | None = None  # a list, to whose items the other paths apply, or else to the message
    values: str | None = None  # an object whose keys are columns
    name: str | None = None  # or, in a record of one sample, its column,
    value: str | None = None  # its value,
    good: str | None = None  # and a flag that is false if the value is bad
    time: str | None = None
    file: str | None = None

    def __post_init__(self) -> None:
        if (self.name is None) != (self.value is None):
            raise ValueError("give both name and value, or neither")


_FLAT = JsonPaths()
# Each layout is recognised by a path that only its messages have.
_KNOWN_LAYOUTS = {
    "fields": JsonPaths(values="fields", time="timestamp"),  # Telegraf
    "metrics.0.fields": JsonPaths(records="metrics", values="fields", time="timestamp"),  # and its batches
    "values.0.id": JsonPaths(records="values", name="id", value="v", good="q", time="t"),  # Kepware
    "uplink_message": JsonPaths(values="uplink_message.decoded_payload", time="received_at"),  # Things Stack
}


def flattened(message: object, given: JsonPaths | None) -> Iterator[object]:
    """Yields the flat records of one item of a message. `given` overrides the paths of a known layout."""
    if not isinstance(message, dict):
        yield message
        return
    known = (paths for mark, paths in _KNOWN_LAYOUTS.items() if _at(message, mark) is not None)
    paths = next(known, _FLAT)
    if given:
        paths = replace(paths, **{key: path for key, path in vars(given).items() if path is not None})
    if paths is _FLAT:
        yield message
        return
    records = _at(message, paths.records)
    for record in records if isinstance(records, list) else [message]:
        yield _flat_record(record, message, paths) if isinstance(record, dict) else record


def _flat_record(record: Record, message: Record, paths: JsonPaths) -> Record:
    # The layout's own keys are no columns, though a site may well have one named v or t.
    own_keys = {path.partition(".")[0] for path in vars(paths).values() if path}
    flat = {key: value for key, value in record.items() if key not in own_keys}
    if isinstance(name := _at(record, paths.name), str | int):
        is_bad = _at(record, paths.good) in (False, "false")
        flat[str(name)] = None if is_bad else _at(record, paths.value)
    elif isinstance(values := _at(record, paths.values), dict):
        flat |= values
    for key, path in (("time", paths.time), ("file", paths.file)):
        found = _at(record, path)
        found = _at(message, path) if found is None else found
        if found is not None and (key == "time" or isinstance(found, str | int)):
            flat.pop(key, None)  # Of keys that differ only in their letter case, the last one counts.
            flat[key] = found
    return flat


def _at(node: object, path: str | None) -> object:
    """Returns what is at the path, or None."""
    if path is None:
        return None
    for key in path.split("."):
        if isinstance(node, dict):
            node = node.get(key)
        elif isinstance(node, list) and key.isdecimal() and int(key) < len(node):
            node = node[int(key)]
        else:
            return None
    return node
