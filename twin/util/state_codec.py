"""Saves a tree of dataclasses, lists, dictionaries and arrays as bytes, with no pickle.

The bytes are a CRC-32 and then `.npy` arrays, of which the first is the tree as JSON. An `.npz` would take
five times as long, and a live site saves something with every estimate.

Only tags are stored, never the names of classes or fields, so a name may change and a tag may not. A class
states its tag as `TAG: ClassVar[str] = "Grid"`, and a field as `step_ns: Annotated[int, "step_ns"]`.
"""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from twin.errors import SiteError
from twin.util.npy import npy_arrays, npy_pieces

State = TypeVar("State")

_CHECKSUM_BYTES = 4
_CLASS_KEY = ""  # the key under which an encoded dataclass holds its class's tag
_JSON_VALUES = frozenset((str, int, float, bool, NoneType))
_ARRAY_PREFIX = "array"  # In the tree, an array is this word and its index.


class StoredField(NamedTuple):
    name: str
    hint: Any


def class_tag(kind: type) -> str:
    """The class's own tag. An inherited one does not count, as two classes would then be stored as one."""
    if not isinstance(tag := vars(kind).get("TAG"), str):
        raise TypeError(f"{kind.__name__} cannot be stored, because it has no TAG of its own")
    return tag


@cache
def stored_fields(kind: type) -> Mapping[str, StoredField]:
    """The fields of a dataclass by their tags, in the order in which they are written."""
    class_tag(kind)
    annotated, hints = get_type_hints(kind, include_extras=True), get_type_hints(kind)
    by_tag: dict[str, StoredField] = {}
    for name in (field.name for field in fields(kind)):
        tag = getattr(annotated[name], "__metadata__", [None])[-1]
        if not isinstance(tag, str) or not tag or tag in by_tag:
            raise TypeError(f"{kind.__name__}.{name} cannot be stored, because it has no tag of its own")
        by_tag[tag] = StoredField(name, hints[name])
    return by_tag


def to_tagged(instance: object) -> dict[str, Any]:
    """Works like `dataclasses.asdict`, with the fields' tags as the keys. Arrays are not copied."""

    def plain(node: object) -> object:
        if is_dataclass(node):
            return to_tagged(node)
        if isinstance(node, list | tuple):
            return [plain(item) for item in node]
        return {key: plain(item) for key, item in node.items()} if isinstance(node, dict) else node

    kind: type = type(instance)
    return {tag: plain(getattr(instance, field.name)) for tag, field in stored_fields(kind).items()}


def from_tagged(kind: type[State], tagged: Mapping[str, Any]) -> State:
    """Reverses `to_tagged`, where each field holds plain values, a dataclass or a list of dataclasses.

    A field that is left out takes its default.
    """

    def rebuilt(node: Any, hint: Any) -> Any:
        inner: Any = next(filter(is_dataclass, (hint, *get_args(hint))), None)
        if inner is None or node is None:
            return node
        if get_origin(hint) is list:
            return [from_tagged(inner, item) for item in node]
        return from_tagged(inner, node)

    hashable_kind: type = kind
    known = stored_fields(hashable_kind)
    if unknown := set(tagged) - set(known):
        raise TypeError(f"{kind.__name__} has no field with the tag '{min(unknown)}'")
    return kind(
        **{field.name: rebuilt(tagged[tag], field.hint) for tag, field in known.items() if tag in tagged}
    )


@dataclass(frozen=True, eq=False)
class Encoded:
    """A state as a tree of JSON values, with the arrays that the tree refers to."""

    tree: Any
    arrays: Sequence[NDArray[Any]]

    def __getitem__(self, key: str | int) -> "Encoded":
        """The branch under a field's tag, a dictionary's key or a list's index."""
        return Encoded(self.tree[key], self.arrays)

    def decode(self, hint: Any) -> Any:
        """Builds the state whose type annotation is `hint`, with its own copies of the arrays."""
        return _decode(self.tree, hint, self.arrays)


def encode(state: object) -> Encoded:
    """Arrays are not copied, so the result is valid only until the state changes."""
    arrays: list[NDArray[Any]] = []

    def plain(node: object) -> object:
        kind: type = type(node)
        if kind in _JSON_VALUES:
            return node
        if isinstance(node, list | tuple):
            return [item if type(item) in _JSON_VALUES else plain(item) for item in node]
        if isinstance(node, np.ndarray):
            arrays.append(node)
            return f"{_ARRAY_PREFIX}{len(arrays) - 1}"
        if is_dataclass(node):
            values = {tag: plain(getattr(node, field.name)) for tag, field in stored_fields(kind).items()}
            return {_CLASS_KEY: class_tag(kind)} | values
        if isinstance(node, dict):
            return {name: plain(item) for name, item in node.items()}
        return node.item() if isinstance(node, np.generic) else node

    return Encoded(plain(state), arrays)


def _decode(node: Any, hint: Any, arrays: Sequence[NDArray[Any]]) -> Any:
    if node is None or type(node) is hint:
        return node
    if hasattr(hint, "_make"):  # a named tuple of plain values
        return hint._make(node)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (UnionType, Union):
        return _decode(node, _union_member(node, arguments), arrays)
    if origin in (list, tuple):
        return origin(_decode(item, arguments[0], arrays) for item in node)
    if origin is dict:
        return {name: _decode(item, arguments[1], arrays) for name, item in node.items()}
    if isinstance(hint, type) and is_dataclass(hint):
        # A field that was added after the state was saved takes its default.
        present = {tag: field for tag, field in stored_fields(hint).items() if tag in node}
        return hint(**{field.name: _decode(node[tag], field.hint, arrays) for tag, field in present.items()})
    if isinstance(node, str) and origin is not Literal:
        return arrays[int(node.removeprefix(_ARRAY_PREFIX))].copy(order="K")
    return node


def _union_member(node: Any, members: Sequence[Any]) -> Any:
    """The dataclass whose tag the node has, or else the union's first member."""
    if isinstance(node, dict):
        for member in members:
            if member is not NoneType and class_tag(member) == node[_CLASS_KEY]:
                return member
    return members[0]


class Document(NamedTuple):
    """What `dump` wrote."""

    format_version: int
    fingerprint: str
    state: Encoded


def dump(state: object, fingerprint: str, format_version: int = 1) -> bytes:
    """`fingerprint` stands for all that the state depends on, and `format_version` for its layout."""
    encoded = encode(state)
    head = {
        "format_version": format_version,
        "fingerprint": fingerprint,
        "state": encoded.tree,
        "arrays": len(encoded.arrays),
    }
    arrays = np.array(json.dumps(head).encode()), *encoded.arrays
    pieces = [piece for array in arrays for piece in npy_pieces(array)]
    return b"".join([_checksum(pieces), *pieces])


def read(saved: bytes, newest_version: int = 1) -> Document:
    """Checks the bytes and their format's version, and leaves the state encoded."""
    checksum, content = saved[:_CHECKSUM_BYTES], memoryview(saved)[_CHECKSUM_BYTES:]
    if not content or checksum != _checksum([content]):
        raise SiteError("This state is damaged, or was not saved by a monitor. Start afresh.")
    arrays = npy_arrays(content)
    head = json.loads(next(arrays).item())
    if head["format_version"] > newest_version:
        raise SiteError("This state was saved by a newer bridgetwin. Upgrade to restore it.")
    return Document(head["format_version"], head["fingerprint"], Encoded(head["state"], list(arrays)))


def load(saved: bytes, kind: type[State], fingerprint: str) -> State:
    """Reverses `dump` at format version 1. It refuses a state that has another fingerprint."""
    document = read(saved)
    if document.fingerprint != fingerprint:
        raise other_settings_error()
    state: State = document.state.decode(kind)
    return state


def other_settings_error() -> SiteError:
    return SiteError("This state was saved with another site file, rate or predictors. Start afresh instead.")


def _checksum(pieces: Iterable[bytes | memoryview]) -> bytes:
    crc = 0
    for piece in pieces:
        crc = zlib.crc32(piece, crc)
    return crc.to_bytes(_CHECKSUM_BYTES)
