"""A file to be read, whether it lies on disk or inside an archive."""

import gzip
import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from streams.errors import RecordingError

MOST_LOADED_BYTES = 200_000_000  # of a format that is loaded whole
_DATA_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".dat", ".asc", ".parquet", ".zip", ".gz", ".xlsx", ".xls", ".tdms", ".mat"),
    *(".nmea", ".pos", ".mseed", ".miniseed", ".v2", ".at2", ".lvm", ".uff", ".h5", ".hdf5"),
)
_Errors = type[Exception] | tuple[type[Exception], ...]
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError)


@dataclass(frozen=True, eq=False)
class File:
    """A file on disk, a member of an archive, or a sheet of a workbook.

    `path` names it in messages. For a packed file that is `archive/member`, and `unpack` opens it.
    """

    path: Path
    unpack: Callable[[], IO[bytes]] | None = None
    is_sheet: bool = False
    is_growing: bool = False  # then a damaged line is set aside, where it would otherwise be an error

    @property
    def looks_like_data(self) -> bool:
        """Whether its suffix is that of a recording. Other unreadable files in a folder are skipped."""
        return self.path.suffix.lower() in _DATA_SUFFIXES

    def error(self, message: str) -> RecordingError:
        return RecordingError(f"{self.path}: {message}")

    def stream(self) -> IO[bytes]:
        return self.unpack() if self.unpack else self.path.open("rb")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns errors of the file system or of an archive into a `RecordingError`."""
        try:
            yield
        except _DAMAGE as error:
            raise self.error(
                f"the archive is damaged, incomplete or unusual ({error}). Copy it again, or unpack it."
            ) from error
        except OSError as error:
            raise self.error(f"{error.strerror or error}. Check the path and its permissions.") from error

    @contextmanager
    def decoding(self, kind: str, errors: _Errors = Exception) -> Iterator[None]:
        """Turns a library's `errors` into a `RecordingError`. Most raise a dozen kinds for a damaged file."""
        try:
            yield
        except RecordingError:
            raise
        except errors as error:
            raise self.error(
                f"this {kind} is damaged or still being written ({error}). Copy or save it again."
            ) from error

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.explained(), self.stream() as stream:
            yield stream

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def check_loadable(self) -> None:
        with self.open() as stream:
            stream.seek(MOST_LOADED_BYTES)
            if stream.read(1):
                raise self.error(
                    f"it is over {MOST_LOADED_BYTES // 10**6} MB long, and this format is loaded whole. "
                    "Save it in parts, or as miniSEED, TDMS or CSV."
                )

    def whole_text(self, encoding: str) -> str:
        self.check_loadable()
        with self.open() as stream, io.TextIOWrapper(stream, encoding, "replace") as text:
            return text.read()

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Provides a path on disk, for libraries that need random access to the file."""
        if not self.unpack:
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "unpacked")
            with self.open() as stream, copy.open("wb") as target:
                shutil.copyfileobj(stream, target)
            yield copy
