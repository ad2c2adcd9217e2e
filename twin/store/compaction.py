"""Merges small parts into larger ones, and drops from the journal the samples that the store has packed.

A merge writes the new file, lists it in the index, and then removes the old ones. If it is killed on the way,
`twin.store.healing` finds the files that the index does not list, and removes whichever are redundant.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from twin.journal import packed_samples
from twin.journal.input_log import Journal
from twin.store import parts, raw_parts, revision_index, revisions
from twin.store.index import list_part
from twin.store.part_reader import READ_ERRORS
from twin.store.result_tables import TEXT
from twin.store.retention import remove_files
from twin.store.store import Store
from twin.util.row_groups import row_groups

# Files are merged a dozen at a time until they are no longer small, and the rest once their day is over.
SMALL_BYTES, LARGEST_BYTES, FEWEST_FILES = 24_000_000, 64_000_000, 12
_SMALL_REVISED_BYTES = 2_000_000  # of one period, so that a day's file is written in seconds
_MOST_OUTLINES = 12  # in one call

_SMALL_FILES = """
SELECT path, kind, CAST(min(stored_day) AS INTEGER), sum(bytes) AS size FROM parts WHERE batch < ?
GROUP BY path HAVING size < ? ORDER BY min(batch)
"""
_SECOND_COPIES = """
SELECT number, path FROM batches JOIN parts ON kind = 'raw' AND batch = number
WHERE has_second_copy AND number < ? AND path LIKE ? ORDER BY number DESC LIMIT ?
"""


class Merge(NamedTuple):
    kind: str
    paths: list[str]


def due_merges(store: Store, today: float) -> list[Merge]:
    return [*_due_parts(store, today), *_due_revisions(store, today)]


def _due_parts(store: Store, today: float) -> list[Merge]:
    """Groups the small files that share a folder and a day of storing, so that they also expire together."""
    runs: dict[tuple[str, str, int], list[list[str]]] = defaultdict(lambda: [[]])
    run_bytes: dict[tuple[str, str, int], int] = defaultdict(int)
    for path, kind, day, size in store.index.rows(_SMALL_FILES, store.journal.stored_before(), SMALL_BYTES):
        key = kind, path.rpartition("/")[0], day
        if run_bytes[key] + size > LARGEST_BYTES:
            runs[key].append([])
            run_bytes[key] = 0
        runs[key][-1].append(path)
        run_bytes[key] += size
    return [
        Merge(kind, paths)
        for (kind, _, day), of_key in runs.items()
        for paths in of_key
        if (len(paths) >= FEWEST_FILES or day < int(today) or paths is not of_key[-1])
        and (len(paths) > 1 or (kind == "raw" and not parts.is_packed(paths[0])))
    ]


def _due_revisions(store: Store, today: float) -> list[Merge]:
    """Groups the small files of one kind and one date, once none of them has been revised today."""
    by_target: dict[str, dict[str, float]] = defaultdict(dict)
    query = "SELECT path, stored_day FROM revised WHERE bytes < ? AND path GLOB '*/[0-9]*'"
    for name, stored_day in store.index.rows(query, _SMALL_REVISED_BYTES):
        by_target[revisions.merged_name(name)][name] = stored_day
    return [
        Merge(revisions.FOLDER, list(days))
        for days in by_target.values()
        if len(days) > 1 and max(days.values()) < int(today)
    ]


def merge(store: Store, kind: str, paths: Sequence[str]) -> None:
    """Replaces these files by one. If any cannot be read, all stay as they are, and the store notes it."""
    try:
        if kind == revisions.FOLDER:
            _merge_revisions(store, paths)
        else:
            _merge(store, kind, paths)
    except READ_ERRORS:
        store.files.check(paths)
        raise


def _merge(store: Store, kind: str, paths: Sequence[str]) -> None:
    query = "SELECT batch, first_ns, last_ns, rows, stored_day FROM parts WHERE path = ? ORDER BY batch"
    by_path = {path: list(map(parts.Content._make, store.index.rows(query, path))) for path in paths}
    if not all(by_path.values()):  # one has expired, or is lost, since the merge was planned
        return
    contents = sorted(content for of_path in by_path.values() for content in of_path)
    if kind == "raw":
        schema = packed_samples.SCHEMA
        tables = (
            table for path in paths for table in _packed(store.folder / path, store.journal, by_path[path])
        )
    else:
        schema = _common_schema([store.folder / path for path in paths])
        tables = (_with_schema(table, schema) for path in paths for table in row_groups(store.folder / path))
    name = parts.path_of(kind, contents, is_packed=kind == "raw")
    with store.writing:
        parts.write(store.folder / name, schema, tables, contents)
        with store.index.transaction() as database:
            list_part(database, name, kind, contents, (store.folder / name).stat().st_size)
        remove_files(store.folder / path for path in paths if path != name)


def _merge_revisions(store: Store, names: Sequence[str]) -> None:
    """The day's file keeps those of its periods that have not been revised again."""
    folder, target = store.revisions.folder, revisions.merged_name(names[0])
    with store.writing:
        paths = [folder / name for name in (target, *names) if (folder / name).exists()]
        newest = {content.batch: (content, path) for path in paths for content in parts.contents_of(path)}
        if not (periods := sorted(newest.values())):
            return
        schema = _common_schema(paths)
        tables = (
            _with_schema(table, schema)
            for content, path in periods
            for table in revisions.read_periods(path, [content.batch])
        )
        parts.write(folder / target, schema, tables, [content for content, _ in periods])
        merged = [name for name in names if folder / name in paths]
        with store.index.transaction() as database:
            revision_index.enter(folder, target, database)
            database.executemany("DELETE FROM revised WHERE path = ?", zip(merged))
        remove_files(folder / name for name in merged)


def drop_second_copies(store: Store) -> int:
    """Turns some segments whose samples are packed into outlines, the newest first. Returns how many."""
    limits = store.journal.stored_before(), f"%{packed_samples.SUFFIX}", _MOST_OUTLINES
    rows = store.index.rows(_SECOND_COPIES, *limits)
    for number, path in rows:
        store.journal.replace_by_outline(number, PurePosixPath(path).parent.name)
        with store.index.transaction() as database:
            database.execute("UPDATE batches SET has_second_copy = 0 WHERE number = ?", (number,))
    return len(rows)


def _packed(path: Path, journal: Journal, contents: list[parts.Content]) -> Iterator[pa.Table]:
    if parts.is_packed(path):
        yield from (table.cast(packed_samples.SCHEMA) for table in row_groups(path))
    elif groups := raw_parts.regrouped(path, journal, contents[0].batch):
        yield packed_samples.to_table(contents[0].batch, groups)


def _common_schema(paths: list[Path]) -> pa.Schema:
    """An upgrade may have added columns. Those of the newest file come first."""
    fields = pa.unify_schemas([pq.read_schema(path) for path in reversed(paths)])
    return pa.schema([field.with_type(TEXT) if field.type == pa.string() else field for field in fields])


def _with_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = (
        table[field.name].cast(field.type)
        if field.name in table.column_names
        else pa.nulls(len(table), field.type)
        for field in schema
    )
    return pa.table(list(columns), schema=schema)
