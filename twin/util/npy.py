"""Writes and reads successive `.npy` arrays in memory.

`np.save` and `np.load` spend most of their time on a small array's header, so here the headers are cached.
"""

import io
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

_Layout = tuple[tuple[int, ...], bool, np.dtype[Any]]  # the shape, whether in Fortran's order, and the type
_PREFIX_BYTES = npy.MAGIC_LEN + 2  # The last two are the length of the rest of the header.


def npy_pieces(array: NDArray[Any]) -> tuple[bytes, memoryview]:
    """Returns the header and the data that `np.save` would write. Contiguous data is not copied."""
    is_fortran = array.flags.f_contiguous and not array.flags.c_contiguous
    data = np.ascontiguousarray(array.T if is_fortran else array).reshape(-1).view(np.uint8)
    return _header((array.shape, is_fortran, array.dtype)), data.data


def npy_arrays(content: memoryview) -> Iterator[NDArray[Any]]:
    """Yields each array as a view of the content."""
    offset = 0
    while offset < len(content):
        prefix_end = offset + _PREFIX_BYTES
        start = prefix_end + int.from_bytes(content[offset + npy.MAGIC_LEN : prefix_end], "little")
        shape, is_fortran, dtype = _layout(bytes(content[offset:start]))
        offset = start + math.prod(shape) * dtype.itemsize
        yield np.frombuffer(content[start:offset], dtype).reshape(shape, order="F" if is_fortran else "C")


@lru_cache(4096)
def _header(layout: _Layout) -> bytes:
    (shape, is_fortran, dtype), stream = layout, io.BytesIO()
    fields = {"descr": npy.dtype_to_descr(dtype), "fortran_order": is_fortran, "shape": shape}
    npy.write_array_header_1_0(stream, fields)
    return stream.getvalue()


@lru_cache(4096)
def _layout(header: bytes) -> _Layout:
    return npy.read_array_header_1_0(io.BytesIO(header[npy.MAGIC_LEN :]))
