"""Saves a tree of dataclasses, lists, dictionaries and arrays as bytes, with no pickle.

They are a CRC-32 and then `.npy` arrays, of which the first is the tree as JSON. An `.npz` takes five
times as long, and a live site saves something with every estimate.
"""

import io
import json
import zlib
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from twin.errors import SiteError

FORMAT_VERSION = 1

State = TypeVar("State")


def dump(state: object, fingerprint: str) -> bytes:
    arrays: list[NDArray[Any]] = []

    def plain(node: object) -> object:
        if isinstance(node, np.ndarray):
            arrays.append(node)
            return f"array{len(arrays) - 1}"
        if is_dataclass(node):
            return {"": type(node).__name__} | {
                each.name: plain(getattr(node, each.name)) for each in fields(node)
            }
        if isinstance(node, list | tuple):
            return [plain(item) for item in node]
        if isinstance(node, dict):
            return {name: plain(item) for name, item in node.items()}
        return node.item() if isinstance(node, np.generic) else node

    tree = {"format_version": FORMAT_VERSION, "fingerprint": fingerprint, "state": plain(state)}
    saved = io.BytesIO()
    for array in (np.array(json.dumps(tree | {"arrays": len(arrays)}).encode()), *arrays):
        np.save(saved, array, allow_pickle=False)
    return _checksum(saved.getvalue()) + saved.getvalue()


def load(saved: bytes, kind: type[State], fingerprint: str | None) -> State:
    """`fingerprint` stands for all that the state depends on, and must be the one that it was saved with.

    With None any will do, for a `kind` that names only those of the saved fields that depend on nothing.
    """
    if len(saved) <= 4 or saved[:4] != _checksum(saved[4:]):
        raise SiteError("This state is damaged, or was not saved by a monitor. Start afresh.")
    stream = io.BytesIO(saved[4:])
    tree = json.loads(np.load(stream).item())
    if tree["format_version"] != FORMAT_VERSION:
        raise SiteError("This state was saved by a newer bridgetwin. Upgrade to restore it.")
    if fingerprint not in (None, tree["fingerprint"]):
        raise SiteError(
            "This state was saved with another site file, rate or predictors. Start afresh instead."
        )
    arrays = {f"array{number}": np.load(stream) for number in range(tree["arrays"])}

    def rebuilt(node: Any, hint: Any) -> Any:
        origin = get_origin(hint)
        if node is None:
            return None
        if origin in (UnionType, Union):
            named = [each for each in get_args(hint) if isinstance(node, dict) and each.__name__ == node[""]]
            return rebuilt(node, (named or get_args(hint))[0])
        if origin in (list, tuple):
            return origin(rebuilt(item, get_args(hint)[0]) for item in node)
        if origin is dict:
            return {name: rebuilt(item, get_args(hint)[1]) for name, item in node.items()}
        if hasattr(hint, "_make"):  # a named tuple, of plain values
            return hint._make(node)
        if isinstance(hint, type) and is_dataclass(hint):
            return hint(**{name: rebuilt(node[name], inner) for name, inner in get_type_hints(hint).items()})
        return arrays[node] if isinstance(node, str) and hint is not str and origin is not Literal else node

    state: State = rebuilt(tree["state"], kind)
    return state


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
