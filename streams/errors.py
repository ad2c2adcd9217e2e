class RecordingError(ValueError):
    """A recording cannot be used. The message names the file, the place and the fix."""
