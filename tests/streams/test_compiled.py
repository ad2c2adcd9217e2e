import os
import subprocess
import sys

PROGRAM = """
import sys
from streams.compiled import compiled

@compiled
def square(x):
    return x * x

@compiled
def cube(x):
    return x * square(x)

print("numba" in sys.modules, cube(3))
"""


def test_a_function_is_compiled_at_its_first_call_even_where_no_folder_can_be_written_to(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    for name in ("__pycache__", "home"):  # Files in the folders' places stop even the administrator.
        (tmp_path / name).touch()
    home = str(tmp_path / "home")
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": home}
    command = [sys.executable, tmp_path / "program.py"]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["False", "27"]
