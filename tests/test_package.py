"""The distribution, as a user outside the checkout gets it."""

import re
import shutil
import subprocess
import sys
import zipfile

import httpx

from testbed.commands import LISTING_IMPORTS, imported
from testbed.paths import ROOT


def lend_the_machine_code(files, installed):
    """Spares the copy a quarter of a minute of compiling. Numba knows a source file by its size and time."""
    for path in files:
        copy = installed / path.relative_to(ROOT)
        if path.suffix == ".py":
            shutil.copystat(path, copy)
        elif path.suffix in (".nbi", ".nbc"):
            copy.parent.mkdir(exist_ok=True)
            shutil.copy(path, copy)


def test_from_the_wheel_alone_the_demo_serves_its_page_prints_its_error_and_exits(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("bridgetwin-*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
        packed = set(wheel.namelist())
    # The build leaves out whatever .gitignore matches, even if git tracks it.
    files = [path for name in ("streams", "fem", "models", "twin") for path in (ROOT / name).rglob("*.*")]
    assert {path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts} <= packed
    lend_the_machine_code(files, tmp_path / "installed")
    program = "import twin.cli; print(twin.cli.__file__); twin.cli.main()"
    with (
        (tmp_path / "imports").open("w") as imports,
        subprocess.Popen(
            [sys.executable, "-uc", program, "demo", "--minutes", "1.5", "--speed", "1000"],
            cwd=tmp_path,
            env=LISTING_IMPORTS | {"PYTHONPATH": str(tmp_path / "installed")},
            stdout=subprocess.PIPE,
            stderr=imports,
            text=True,
        ) as demo,
    ):
        assert demo.stdout.readline().startswith(str(tmp_path / "installed"))
        url = re.search(r"http://127\.0\.0\.1:\d+/", demo.stdout.readline())[0]
        assert "sutong" in httpx.get(f"{url}api/site", trust_env=False, timeout=30).text
        said = demo.stdout.read()
    assert demo.returncode == 0
    assert "midspan displacement in z" in said
    assert "RMSE in z" in said
    assert float(re.search(r"over all points and axes +(\S+)", said)[1]) > 0.9
    assert "<svg" in (tmp_path / "twin-demo" / "report.html").read_text()
    libraries = imported((tmp_path / "imports").read_text())
    assert libraries & {"onnxruntime", "torch", "openseespy"} == {"onnxruntime"}
