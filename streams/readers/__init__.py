"""Readers of recordings. A file's format is recognised by its content."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from streams.errors import RecordingError
from streams.readers.columns import Column
from streams.readers.options import ReadOptions
from streams.readers.recording import Recording

__all__ = ["Column", "ReadOptions", "Recording", "find_recordings", "open_recording"]

_HIDDEN_NAMES = (".", "~$", "Thumbs.db", "desktop.ini", "__MACOSX")
_PACKED = (b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"7z\xbc\xaf", b"\xfd7zXZ")


def open_recording(path: Path, options: ReadOptions) -> Recording:
    """Reads the head of a file. No file stays open, and each format imports only its own libraries."""
    try:
        with path.open("rb") as file:
            magic = file.read(32)
    except OSError as error:
        raise RecordingError(f"{path}: {error.strerror}. Check the path and its permissions.") from error
    if magic.startswith(_PACKED):
        raise RecordingError(f"{path}: this is an archive or a workbook. Unpack it, or save it as CSV.")
    if magic.startswith(b"PAR1"):
        from streams.readers.parquet import ParquetRecording

        return ParquetRecording(path, options)
    if b"HBM_CATMAN_DATAFILE" in magic:
        from streams.readers.catman import CatmanRecording

        return CatmanRecording(path, options)
    from streams.readers.delimited import DelimitedRecording

    return DelimitedRecording(path, options)


def find_recordings(paths: Sequence[Path]) -> list[Path]:
    """The files given, and the visible files under the folders given, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        try:
            path.stat()
            files = list(_files_under(path, set())) if path.is_dir() else [path]
        except OSError as error:
            raise RecordingError(f"{error.filename}: {error.strerror}. Check the path.") from error
        if not files:
            raise RecordingError(f"{path}: this folder holds no files. Name the folder with the recordings.")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith(_HIDDEN_NAMES):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in visited:
            yield from _files_under(path, visited)
