"""Reads a Parquet file one row group at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def row_groups(path: Path, is_wanted: Callable[[int], bool] | None = None) -> Iterator[pa.Table]:
    """Yields the groups, or those whose lowest value in the first column `is_wanted`, and checks each page.

    It reads through one descriptor, so the file may be replaced meanwhile.
    """
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        for number in range(file.num_row_groups):
            if not is_wanted or is_wanted(file.metadata.row_group(number).column(0).statistics.min_raw):
                yield file.read_row_group(number, use_threads=False)
