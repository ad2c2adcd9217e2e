"""Runs `twin` in the test's own process, and tells what another process imports."""

import io
import os
import re
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

import pytest

from twin import cli

LISTING_IMPORTS = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}


def imported(stderr):
    """The top-level packages that a process imported, whose environment was `LISTING_IMPORTS`."""
    return set(re.findall(r"^import time:.*\| +(\w+)", stderr, re.MULTILINE))


def twin(line, *words, status=0):
    """Checks the exit status, and gives the output, or at 2 the error. Only `line` is split at its spaces."""
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["twin", *line.split(), *map(str, words)]),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        cli.main()
    assert stop.value.code == status, err.getvalue()
    return err.getvalue() if status == 2 else out.getvalue()
