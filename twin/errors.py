"""Mistakes that a user can correct, as opposed to faults in the program."""

import zipfile
import zlib

from fem.errors import StructureError
from models.errors import PredictorError
from streams.errors import RecordingError


class SiteError(ValueError):
    """A site cannot do what was asked. The message names the file, the place and the fix."""


class NotCommissioned(SiteError):
    """The site file is sound, but its model has yet to be built."""


# The errors that a command reports in one line, without a traceback.
USER_ERRORS = (SiteError, RecordingError, StructureError, PredictorError)
# The errors that reading a truncated or garbled JSON or NumPy file may raise.
CORRUPT_FILE_ERRORS = (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error)
