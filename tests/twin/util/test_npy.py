import io

import numpy as np

from twin.util.npy import npy_arrays, npy_pieces


def test_the_bytes_are_numpys_own_and_give_the_arrays_back():
    table, stream = np.arange(12.0).reshape(3, 4), io.BytesIO()
    arrays = [table, table.T, table[::2, 1:], table > 4, table[:0], np.array(7), np.array(b"text")]
    for array in arrays:
        np.save(stream, array)
    content = b"".join(piece for array in arrays for piece in npy_pieces(array))
    assert content == stream.getvalue()
    for read, array in zip(npy_arrays(memoryview(content)), arrays, strict=True):
        np.testing.assert_array_equal(read, array, strict=True)
