"""The write-ahead log of a monitor's inputs, in numbered segments, and the checkpoint for a restart.

Each file is a line with the format's version, and then one frame for each entry. Once the store has
packed a segment's samples, the segment is replaced by its outline, and reads as it did before.
"""

import logging
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from twin.journal import outline, packed_samples
from twin.journal.entries import Entry, Snapshot, pack, unpack
from twin.journal.framing import frame_record, join_pieces, read_records, split_pieces
from twin.util.atomic_write import atomic_write, sync
from twin.util.schema_version import too_new

FORMAT_VERSION = 1

_NAME = b"bridgetwin journal "
_FIRST_LINE = b"%s%d\n" % (_NAME, FORMAT_VERSION)
_OUTLINE_LINE = b"%soutline %d\n" % (_NAME, FORMAT_VERSION)
_SEGMENTS = "[0-9]*/[0-9]*.log"
_CHECKPOINT_SUFFIXES = (".checkpoint", ".spare")  # With two copies, the loss of one does not delay a start.
_SIZE = struct.Struct("<Q")

log = logging.getLogger(__name__)


class Journal:
    """Entries are only ever appended, to the one segment that is open."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.size_bytes = 0  # of the open segment
        self.count = 0  # of the entries in the open segment
        self._descriptor: int | None = None
        self._number = 0  # of the open segment

    @property
    def is_open(self) -> bool:
        return self._descriptor is not None

    def numbers(self, first: int = 0) -> list[int]:
        """The numbers of the segments on disk, in order, from `first` on."""
        return [*takewhile(lambda number: number >= first, self.newest_first())][::-1]

    def newest_first(self) -> Iterator[int]:
        """The same numbers backward. It lists a folder only on reaching it, since a year has many."""
        for folder in sorted(self.folder.glob("[0-9]*/"), reverse=True):
            stems = (path.stem for path in folder.glob("[0-9]*.log"))
            yield from sorted((int(stem) for stem in stems if stem.isdigit()), reverse=True)

    def next_number(self) -> int:
        """The lowest number that no file of the journal has had, even if its segment is lost."""
        first = self.stored_before()
        return max([first - 1, *self.numbers(first), *self._numbered(".answers", ".acknowledged")]) + 1

    def path(self, number: int) -> Path:
        return self.folder / f"{number // 1000:06}" / f"{number:09}.log"

    def open(self, number: int, entries: Sequence[Entry] = ()) -> None:
        """Starts a new segment. After an `OSError`, here or in `append`, none is open."""
        self.close()
        path = self.path(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._number = number
        self._descriptor, self.size_bytes = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), 0
        try:
            self._write(_FIRST_LINE + _frames(entries))
            self.count = len(entries)
            for folder in (path.parent, self.folder):
                sync(folder)
        except OSError:
            self.close()
            path.unlink()
            raise

    def append(self, entries: Sequence[Entry]) -> None:
        """Returns only when the entries are synced to disk."""
        self._write(_frames(entries))
        self.count += len(entries)

    def close(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            with suppress(OSError):  # Every entry has been synced already.
                os.close(descriptor)

    def entries(self, number: int) -> Iterator[Entry]:
        return map(unpack, self._records(self.path(number)))

    def entries_after(self, number: int, offset: int) -> tuple[list[Entry], int]:
        """Reads on in a segment that may be growing. Returns the whole entries, and the offset after them."""
        with suppress(FileNotFoundError), self.path(number).open("rb") as file:
            if _first_line(file) == _FIRST_LINE:
                file.seek(max(offset, file.tell()))
                return list(map(unpack, read_records(file))), file.tell()
        return [], offset

    def unstored_numbers(self) -> list[int]:
        """The numbers of the segments from the checkpoint on, whose results the store may lack."""
        return self.numbers(self.stored_before())

    def begins(self, number: int) -> bool:
        """Whether a replay can start at this segment."""
        with self.path(number).open("rb") as file:
            is_outline, first = _first_line(file) == _OUTLINE_LINE, next(read_records(file), None)
        if first and is_outline:
            first = list(split_pieces(first))[1]
        return first is not None and outline.tag_of(first) == Snapshot.TAG

    def holds_samples(self, number: int) -> bool:
        """Whether the segment is on the disk, and is not an outline."""
        with suppress(FileNotFoundError), self.path(number).open("rb") as file:
            return _first_line(file) == _FIRST_LINE
        return False

    def has_expired(self, number: int) -> bool:
        """Whether the segment is an outline whose samples have left the store."""
        with self.path(number).open("rb") as file:
            if _first_line(file) != _OUTLINE_LINE or not (record := next(read_records(file), None)):
                return False
        return not self._stored_samples(next(split_pieces(record)).decode(), number)

    def cut_numbers(self, first: int) -> list[int]:
        """The numbers, from `first` on, of the segments that have lost entries which were acknowledged."""
        numbers = {*self.numbers(first), *self._numbered(".acknowledged")}
        return [number for number in sorted(numbers) if number >= first and self._is_cut(number)]

    def replace_by_outline(self, number: int, date: str) -> bool:
        """Drops a segment's samples, if the store's folder of that date gives each of them back exactly."""
        if not self.holds_samples(number):
            return False
        path = self.path(number)
        records = list(self._records(path))
        heads = list(map(outline.without_samples, records))
        if (
            not records
            or list(outline.with_samples(heads, partial(self._stored_samples, date, number))) != records
        ):
            return False
        written = path.stat()
        # The folder may hold the open segment, but nothing else writes to it through a scratch file.
        with atomic_write(path, durable=True) as scratch:
            scratch.write_bytes(_OUTLINE_LINE + frame_record(join_pieces([date.encode(), *heads])))
            os.utime(scratch, ns=(written.st_atime_ns, written.st_mtime_ns))  # retention goes by it
        return True

    def write_checkpoint(self, number: int, snapshot: Snapshot) -> None:
        """Saves the monitor as it was before segment `number`. All earlier results must be in the store."""
        content = _FIRST_LINE + _frames([snapshot])
        for suffix in _CHECKPOINT_SUFFIXES:
            with atomic_write(self.folder / f"{number:09}{suffix}", durable=True) as scratch:
                scratch.write_bytes(content)
        for path in self._files(*_CHECKPOINT_SUFFIXES, ".acknowledged"):
            if int(path.stem) < number:
                path.unlink()

    def checkpoint(self) -> tuple[int, Snapshot | None]:
        """The number of the segment at which a restart goes on, and the monitor as it was before that.

        Without a readable checkpoint it gives None, and the latest stored segment that has its own snapshot.
        """
        for path in reversed(self._files(*_CHECKPOINT_SUFFIXES)):
            if isinstance(snapshot := next(map(unpack, self._records(path)), None), Snapshot):
                return int(path.stem), snapshot
        stored = self.stored_before()
        starts = (number for number in self.newest_first() if number <= stored and self.begins(number))
        return next(starts, stored), None

    def stored_before(self) -> int:
        """The store holds all results of the segments before the one with this number.

        If the checkpoint is lost, the files that it would have removed tell where it was.
        """
        if checkpoints := self._numbered(*_CHECKPOINT_SUFFIXES):
            return checkpoints[-1]
        return next(iter(self._numbered(".answers", ".acknowledged") or self.newest_first()), 0)

    def _files(self, *suffixes: str) -> list[Path]:
        paths = self.folder.glob("[0-9]*.*")
        return sorted(path for path in paths if path.suffix in suffixes and path.stem.isdigit())

    def _numbered(self, *suffixes: str) -> list[int]:
        return [int(path.stem) for path in self._files(*suffixes)]

    def _size_note(self, number: int) -> Path:
        """The file that says how many bytes of a segment have been acknowledged."""
        return self.folder / f"{number:09}.acknowledged"

    def _is_cut(self, number: int) -> bool:
        """Without its note, a segment counts as cut if it ends in part of an entry."""
        acknowledged_bytes = whole_bytes = None
        with suppress(FileNotFoundError, struct.error):
            (acknowledged_bytes,) = _SIZE.unpack(self._size_note(number).read_bytes())
        with suppress(FileNotFoundError), self.path(number).open("rb") as file:
            acknowledged_bytes = acknowledged_bytes or os.fstat(file.fileno()).st_size
            if (line := _first_line(file)) == _OUTLINE_LINE:
                return False
            for _ in read_records(file):
                pass
            whole_bytes = file.tell() if line else 0
        return whole_bytes is None or whole_bytes < (acknowledged_bytes or 0)

    def _stored_samples(self, date: str, number: int) -> list[packed_samples.SampleGroup]:
        return packed_samples.find_batch(self.folder.absolute().parent / "raw" / date, number)

    def _records(self, path: Path) -> Iterator[bytes]:
        """Yields the whole entries, packed. A crash can leave part of one, which was never acknowledged."""
        with path.open("rb") as file:
            size_bytes = os.fstat(file.fileno()).st_size
            if _first_line(file) != _OUTLINE_LINE:
                yield from read_records(file)
            elif record := next(read_records(file), None):
                date, *heads = split_pieces(record)
                whole = 0
                for record in outline.with_samples(
                    heads, partial(self._stored_samples, date.decode(), int(path.stem))
                ):
                    whole += 1
                    yield record
                if whole < len(heads):
                    log.warning("%s is repeated without the samples that raw/%s lacks.", path, date.decode())
            if (left := size_bytes - file.tell()) > 0:
                log.warning("%s is cut off or damaged, so its last %d bytes are left out.", path, left)

    def _write(self, data: bytes) -> None:
        if self._descriptor is None:
            raise OSError("the journal is closed")
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
            os.fsync(self._descriptor)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self.size_bytes)
            self.close()
            raise
        self.size_bytes += len(data)
        # The note follows the sync, so it never claims more than a power cut leaves. It needs no sync.
        with suppress(OSError):
            note = os.open(self._size_note(self._number), os.O_WRONLY | os.O_CREAT, 0o666)
            try:
                os.write(note, _SIZE.pack(self.size_bytes))
            finally:
                os.close(note)


def is_journal(path: Path) -> bool:
    for segment in path.glob(_SEGMENTS):
        with segment.open("rb") as file:
            if file.read(len(_NAME)) == _NAME:
                return True
    return False


def _frames(entries: Sequence[Entry]) -> bytes:
    return b"".join(frame_record(pack(entry)) for entry in entries)


def _first_line(file: BinaryIO) -> bytes | None:
    """Reads the line with the format's version. Returns None unless it is whole."""
    line = file.readline(64)
    if line in (_FIRST_LINE, _OUTLINE_LINE):
        return line
    if line.startswith(_NAME) and line.endswith(b"\n"):
        raise too_new(file.name)
    return None
