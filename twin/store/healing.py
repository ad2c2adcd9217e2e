"""Reconciles the index with the files and the journal, rebuilds what it can, and lists what is lost.

1. A sound file that the index does not list is entered from its footer.
2. A batch that the index does not know gets its rows from its file of records.
3. Samples whose file is missing or damaged are written again, from the journal or from what is left of it.
4. A batch after the checkpoint that lacks anything is left for `twin.service.crash_recovery` to store again.
5. A revision that the index does not list is entered. One that is lost is left for the service to make again.
6. Whatever is still lacking goes into the table `losses`, and leaves it if its file is put back.

All changes of the index are one transaction, and files are removed only after it, so a kill does no harm.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from twin.config.site import Site
from twin.journal import packed_samples
from twin.journal.input_log import Journal
from twin.journal.packed_samples import READ_ERRORS, SampleGroup
from twin.store import parts, raw_parts, records, revision_index
from twin.store.index import DAY_S, StoreIndex, list_part
from twin.store.losses import Loss
from twin.store.part_reader import is_the_systems_fault
from twin.store.revisions import FOLDER as REVISED_FOLDER
from twin.store.revisions import Revisions

_KINDS_FOLDER = re.compile(r"raw|refused|wind|records|estimates(_.+)?")
_PART = re.compile(r"\d+(-\d+)?(\.packed)?\.parquet")
_ROWS_OF_FILE = "SELECT kind, batch, first_ns, last_ns, rows, stored_day FROM parts WHERE path = ?"


class Survey:
    """Where the index and the disk disagree. It changes nothing, and opens no file of which they agree."""

    def __init__(
        self,
        folder: Path,
        index: StoreIndex,
        journal: Journal,
        stored_before: int,
        garbled: Collection[str] = (),
    ) -> None:
        """`garbled` are files of the right size whose reading has failed."""
        self.stored_before = stored_before
        listed = dict(index.rows("SELECT path, sum(bytes) FROM parts GROUP BY path"))
        self.sizes = dict(_parts_on_disk(folder))
        self.missing = [path for path in listed if path not in self.sizes]
        self.unlisted: dict[str, list[parts.Content]] = {}  # or listed with another size
        self.damaged = [path for path in garbled if path in self.sizes]
        for path, size in self.sizes.items():
            if size == listed.get(path) or path in garbled:
                continue
            try:
                self.unlisted[path] = parts.contents_of(folder / path)
            except READ_ERRORS as error:
                if not is_the_systems_fault(error):
                    self.damaged.append(path)
        # Batches are stored in order, so an index that is out of date lacks only the latest.
        [(last,)] = index.rows("SELECT coalesce(max(number), -1) FROM batches")
        self.unknown_segments = [number for number in journal.numbers(last + 1) if number < stored_before]
        self.cut_segments = journal.cut_numbers(stored_before)
        listed, sizes = (
            dict(index.rows("SELECT path, bytes FROM revised GROUP BY path")),
            Revisions(folder / REVISED_FOLDER).sizes(),
        )
        self.changed_revisions = sorted({name for name, _ in listed.items() ^ sizes.items()})

    @property
    def is_in_order(self) -> bool:
        """Whether all is as a running or a killed service leaves it, with a batch half stored at most."""
        unlisted = (content.batch for contents in self.unlisted.values() for content in contents)
        return not (
            self.missing
            or self.damaged
            or self.unknown_segments
            or self.cut_segments
            or self.changed_revisions
            or any(batch < self.stored_before for batch in unlisted)
        )


class Healer:
    """Mends an index in one transaction. It writes the parts that it rebuilds into `out`."""

    def __init__(self, site: Site, folder: Path, journal: Journal, survey: Survey, out: Path) -> None:
        self._site, self._folder, self._journal, self._survey, self._out = site, folder, journal, survey, out
        self._today = time.time() / DAY_S
        self._written: set[str] = set()
        # By kind and batch: the file that had it, and what the index said of that, if anything.
        self._lacking: dict[tuple[str, int], tuple[str, parts.Content | None]] = {}
        self._salvaged: dict[int, list[SampleGroup]] = defaultdict(list)
        self._entered: dict[int, parts.Content] = {}  # the batches of the files that were entered
        self._redundant: list[str] = []  # sound files whose batches are all listed in others
        self._damaged = survey.damaged.copy()

    def mend(self, index: StoreIndex) -> None:
        with index.transaction() as self._database:
            for path in (*self._survey.missing, *self._survey.damaged):
                self._strike_out(path)
            self._enter_unlisted_files()
            self._enter_unknown_batches()
            self._salvage()
            for (kind, batch), (path, content) in sorted(self._lacking.items()):
                self._restore(kind, batch, path, content)
            for number in self._survey.cut_segments:
                self._note_cut_segment(number)
            self._enter_revisions()

    def clear_away(self) -> None:
        """Removes the redundant files, and renames the damaged ones, so that no Parquet client meets them."""
        for path in {*self._redundant} - self._written:
            (self._folder / path).unlink(missing_ok=True)
        for path in {*self._damaged} - self._written:
            (self._folder / path).replace(self._folder / f"{path}.damaged")

    def _strike_out(self, path: str) -> None:
        for kind, *content in self._database.execute(_ROWS_OF_FILE, (path,)).fetchall():
            self._lacking[kind, content[0]] = path, parts.Content(*content)
        self._database.execute("DELETE FROM parts WHERE path = ?", (path,))

    def _listed(self, kind: str, batch: int) -> tuple[str, int] | None:
        """Returns the path and the number of rows of a part."""
        query = "SELECT path, rows FROM parts WHERE kind = ? AND batch = ?"
        return next(iter(self._database.execute(query, (kind, batch))), None)

    def _enter_unlisted_files(self) -> None:
        """Merged files come first, so that the files that went into them are found to be redundant."""
        unlisted, replaced = self._survey.unlisted, set()
        for path in unlisted:
            self._strike_out(path)
        for path in sorted(unlisted, key=lambda path: (-len(unlisted[path]), not parts.is_packed(path))):
            kind, contents = path.partition("/")[0], unlisted[path]
            known = [self._listed(kind, content.batch) for content in contents]
            if any(not old or old[1] < content.rows for old, content in zip(known, contents, strict=True)):
                replaced |= {old[0] for old in known if old}
                list_part(self._database, path, kind, contents, self._survey.sizes[path])
                for content in contents:
                    if content.first_ns is not None or content.batch not in self._entered:
                        self._entered[content.batch] = content
                query = "DELETE FROM losses WHERE kind = ? AND batch = ?"
                whole = (content.batch for content in contents if kind != records.KIND)
                self._database.executemany(query, ((kind, batch) for batch in whole))
            else:
                self._redundant.append(path)
        is_listed = "SELECT 1 FROM parts WHERE path = ?"
        self._redundant += [
            path for path in replaced if not self._database.execute(is_listed, (path,)).fetchone()
        ]

    def _is_complete(self, batch: int) -> bool:
        return bool(self._database.execute("SELECT 1 FROM batches WHERE number = ?", (batch,)).fetchone())

    def _enter_unknown_batches(self) -> None:
        for batch in sorted({*self._entered, *self._survey.unknown_segments}):
            if self._is_complete(batch):
                continue
            if not self._apply_records(batch):
                if batch >= self._survey.stored_before and self._journal.holds_samples(batch):
                    continue
                self._note_unknown_batch(batch)
            self._database.execute("INSERT INTO batches (number) VALUES (?)", (batch,))

    def _apply_records(self, batch: int) -> bool:
        query = "SELECT path, stored_day FROM parts WHERE kind = ? AND batch = ?"
        for path, stored_day in self._database.execute(query, (records.KIND, batch)).fetchall():
            with suppress(*READ_ERRORS):
                for rows_by_table in records.read(self._folder / path, batch):
                    records.insert(self._database, rows_by_table, stored_day)
                    for part, *_ in rows_by_table["parts"]:
                        if part not in self._survey.sizes or part in self._survey.damaged:
                            self._strike_out(str(part))
                    return True
        return False

    def _note_unknown_batch(self, batch: int) -> None:
        """Neither the index nor a file of records says what this batch held."""
        content = self._entered.get(batch)
        if not self._listed("raw", batch) and self._journal.path(batch).exists():
            from_journal = raw_parts.content_of(batch, self._from_journal(batch), self._today)
            if from_journal or not self._journal.holds_samples(batch):
                self._lacking.setdefault(("raw", batch), (f"raw/*/{batch:09}*.parquet", from_journal))
                content = content or from_journal
        if content:
            self._lose(records.KIND, batch, "store.sqlite", content)

    def _salvage(self) -> None:
        for path in self._survey.damaged:
            kind, number = path.partition("/")[0], int(re.split(r"\D", path.rpartition("/")[2])[0])
            if all(path != lacking for lacking, _ in self._lacking.values()):  # nothing says what it held
                self._lacking.setdefault((kind, number), (path, None))
            if parts.is_packed(path):
                with suppress(OSError):
                    for batch, group in packed_samples.salvage(self._folder / path):
                        self._salvaged[batch].append(group)
                        self._lacking.setdefault(("raw", batch), (path, None))

    def _restore(self, kind: str, batch: int, path: str, content: parts.Content | None) -> None:
        listed = self._listed(kind, batch)
        if kind == records.KIND or (listed and (not content or listed[1] >= content.rows)):
            return
        if content and self._has_expired(kind, content):  # retention removes files before their rows
            return
        if kind == "raw":
            if self._rewrite_samples(batch, content):
                return
        elif batch >= self._survey.stored_before and self._journal.holds_samples(batch):
            self._database.execute("DELETE FROM batches WHERE number = ?", (batch,))
            return
        self._lose(kind, batch, path, content)

    def _rewrite_samples(self, batch: int, content: parts.Content | None) -> bool:
        """Writes as many of a batch's samples as can be found. Returns whether that is all of them."""
        journalled = self._from_journal(batch)
        groups = max(journalled, self._salvaged[batch], key=raw_parts.count)
        found = raw_parts.content_of(batch, groups, content.stored_day if content else self._today)
        if not found or found.rows <= (self._listed("raw", batch) or ("", -1))[1]:
            return False
        name = raw_parts.write(self._out, found, groups, is_packed=True)
        self._written.add(name)
        path = name if self._out == self._folder else str(self._out / name)
        list_part(self._database, path, "raw", [found], (self._out / name).stat().st_size)
        return found.rows >= content.rows if content else groups is journalled

    def _from_journal(self, batch: int) -> list[SampleGroup]:
        columns = {sensor.name: list(sensor.columns.values()) for sensor in self._site.sensors}
        return raw_parts.from_journal(self._journal, batch, lambda name: columns.get(name, []))

    def _note_cut_segment(self, number: int) -> None:
        """A segment's part is written after its last entry, so where that exists no sample is lost."""
        if not self._listed("raw", number):
            left = raw_parts.content_of(number, self._from_journal(number), self._today)
            path = self._journal.path(number).relative_to(self._folder).as_posix()
            self._lose("journal", number, path, left and left._replace(first_ns=left.last_ns, last_ns=None))

    def _enter_revisions(self) -> None:
        """Sound files come first, since a missing one may have been merged into one of them."""
        unreadable = []
        for name in self._survey.changed_revisions:
            try:
                revision_index.enter(self._folder / REVISED_FOLDER, name, self._database)
            except FileNotFoundError:
                unreadable.append(name)
            except READ_ERRORS as error:
                if not is_the_systems_fault(error):
                    unreadable.append(name)
                    self._damaged.append(f"{REVISED_FOLDER}/{name}")
        for name in unreadable:
            for content in revision_index.strike_out(name, self._today, self._database):
                if not self._has_expired(REVISED_FOLDER, content):
                    self._lose(REVISED_FOLDER, content.batch, f"{REVISED_FOLDER}/{name}", content)

    def _has_expired(self, kind: str, content: parts.Content) -> bool:
        days = self._site.store.days_of(kind)
        return days is not None and content.stored_day < self._today - days

    def _lose(self, kind: str, batch: int, path: str, content: parts.Content | None) -> None:
        period = (content.first_ns, content.last_ns) if content else (None, None)
        loss = Loss(kind, batch, path, *period, self._today)
        self._database.execute("INSERT OR IGNORE INTO losses VALUES (?, ?, ?, ?, ?, ?)", loss)


def _parts_on_disk(folder: Path) -> Iterator[tuple[str, int]]:
    """Yields the path and the size of each part. `os.scandir` is several times quicker than `Path.glob`."""
    for kind in (kind for kind in folder.iterdir() if _KINDS_FOLDER.fullmatch(kind.name)):
        for date in kind.glob("*/"):
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(date) as files:
                prefix = f"{kind.name}/{date.name}/"
                yield from (
                    (prefix + file.name, file.stat().st_size) for file in files if _PART.fullmatch(file.name)
                )
