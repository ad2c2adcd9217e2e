import subprocess
import sys

SLOW_TO_IMPORT = {
    "fastapi",
    "httpx",
    "polars",
    "scipy.optimize",
    "scipy.signal",
    "scipy.stats",
    "torch",
}


def test_a_replay_imports_no_slow_library_that_it_may_not_need():
    """Start-up is most of a short replay."""
    program = "import sys, twin.cli, twin.jobs.replay; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not SLOW_TO_IMPORT.intersection(imported.stdout.split())
