"""The numbers in a MATLAB file, as named vectors. v7.3 is read piece by piece, and older versions whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat

from streams.readers.arrays import Array
from streams.readers.files import File
from streams.readers.formats.matlab_checks import HEADER_BYTES, check_before_loading
from streams.readers.formats.vectors import MOST_COLUMNS, Vector, check_datasets, vectors_in

_HDF5_VERSION = (b"\0\2IM", b"\2\0MI")
_NUMERIC_CLASSES = (b"double", b"single", b"logical", b"int", b"uint")


@contextmanager
def opened(file: File) -> Iterator[dict[str, Vector]]:
    """Opens its vectors, with those in matrices (`acc(2)`), structs (`run.az`) and cells (`runs{1}`)."""
    with file.decoding("MATLAB file"):
        if file.head(HEADER_BYTES).endswith(_HDF5_VERSION):
            with file.on_disk() as path, h5py.File(path) as hdf5:
                datasets: list[Any] = []
                hdf5.visititems(lambda _, node: datasets.append(node))
                check_datasets(file, (node for node in datasets if isinstance(node, h5py.Dataset)))
                yield _vectors(_linked(hdf5, set()))
        else:
            yield _loaded(file)


@lru_cache(maxsize=1)
def _loaded(file: File) -> dict[str, Vector]:
    with file.on_disk() as path:
        check_before_loading(file, path)
        variables = loadmat(path, appendmat=False)
    return _vectors({name: _nested(value) for name, value in variables.items()})


def _nested(value: Any) -> object:
    """Turns structs into dictionaries and cells into lists. Objects, which subclass arrays, are left out."""
    if type(value) is not np.ndarray:
        return None
    if value.dtype.names:
        return {field: _nested(value[field]) for field in value.dtype.names}
    return _cells(value.ravel("F"), _nested) if value.dtype == object else value.T


def _linked(node: Any, seen: set[object]) -> object:
    """Does what `_nested` does, without reading the datasets. A node counts once, as links may loop."""
    if node.id in seen or "MATLAB_empty" in node.attrs or "MATLAB_sparse" in node.attrs:
        return None
    seen.add(node.id)
    if isinstance(node, h5py.Group):
        return {key: _linked(node[key], seen) for key in node if not key.startswith("#")}
    if node.dtype == h5py.ref_dtype:
        return _cells(node[()].ravel(), lambda reference: _linked(node.file[reference], seen))
    return node if node.attrs.get("MATLAB_class", b"double").startswith(_NUMERIC_CLASSES) else None


def _cells(elements: Array, opening: Callable[[Any], object]) -> object:
    cells = list(map(opening, elements)) if len(elements) <= MOST_COLUMNS else []
    return cells[0] if len(cells) == 1 else cells


def _vectors(variables: Any) -> dict[str, Vector]:
    return dict(
        vector for key, value in variables.items() if key[0] != "_" for vector in _flattened(key, value)
    )


def _flattened(name: str, value: object) -> Iterator[tuple[str, Vector]]:
    if isinstance(value, dict):
        for key, field in value.items():
            yield from _flattened(f"{name}.{key}", field)
    elif isinstance(value, list):
        for index, vector in enumerate(value):
            yield from _flattened(f"{name}{{{index + 1}}}", vector)
    elif value is not None:
        yield from vectors_in(name, value)
