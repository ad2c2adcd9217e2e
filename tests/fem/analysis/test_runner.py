import socket
import sys

import pytest

from fem.analysis import runner
from fem.errors import StructureError


@pytest.fixture
def starts_opensees(tmp_path):
    child = tmp_path / "child.py"
    child.write_text(
        "import sys, numpy, openseespy.opensees as ops\nnumpy.savez(sys.argv[2], time=ops.getTime())"
    )
    return lambda: runner.run_child(child, {})


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("import os; os.kill(os.getpid(), 9)", "status -9: it gave no reason"),
        ("import sys; print('bad axis\\nProcess 0 Terminating', file=sys.stderr)", "status 0: bad axis$"),
        ("import sys; sys.exit('no port\\n:\\nsystem msg for write_line failure : Bad')", "1: no port$"),
        ("raise RuntimeError('no BLAS')", "status 1: RuntimeError: no BLAS$"),
        ("import time; time.sleep(60)", "did not finish in 2 s"),
    ],
)
def test_a_child_that_fails_or_hangs(program, message, tmp_path):
    child = tmp_path / "child.py"
    child.write_text(program)
    with pytest.raises(StructureError, match=message):
        runner.run_child(child, {}, time_limit_s=2)


def test_opensees_starts_silently_with_its_ports_taken_and_under_an_mpi_launcher(
    starts_opensees, monkeypatch, capfd
):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setenv("MPIR_CVAR_CH3_PORT_RANGE", f"{port}:{port}")
        monkeypatch.setenv("PMI_FD", "99")
        assert starts_opensees() == {"time": 0}
    assert capfd.readouterr() == ("", "")


def test_without_opensees_the_message_names_the_extra(starts_opensees, monkeypatch):
    monkeypatch.setitem(sys.modules, "openseespy", None)
    with pytest.raises(StructureError, match=r"bridgetwin\[fem\]"):
        starts_opensees()
