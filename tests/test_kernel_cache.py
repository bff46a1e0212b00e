"""Compiled kernels are reused exactly while their source is unchanged. Each test edits a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sitefold

PROBE = """
from sitefold.models.kernels.lanes import filled, lane_kernel, total

@lane_kernel
def probe(x):
    return total(filled(x))
"""
CALL = "from sitefold.models.kernels.probe import probe; print(probe(1.0), len(probe.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "sitefold"
    shutil.copytree(Path(sitefold.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "models/kernels/probe.py").write_text(PROBE)
    return copy


def run(package, code, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(package.parent), **variables}
    ran = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return (ran.stdout + ran.stderr).strip()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_change_to_what_a_kernel_imports_recompiles_it_and_no_other_does(package):
    assert run(package, CALL) == "8.0 0"
    edit(package / "cli/commands.py", "Show the version.", "Print the version.")
    assert run(package, CALL) == "8.0 1"
    edit(package / "models/kernels/memory.py", "WIDTH = 8", "WIDTH = 16")
    assert run(package, CALL) == "16.0 0"
    edit(package / "models/kernels/lanes.py", "builder.fadd(_shuffle", "builder.fmul(_shuffle")
    assert run(package, CALL) == "1.0 0"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows finds the user's folder by other means")
def test_with_nowhere_to_write_kernels_are_compiled_in_each_run(package):
    # Rights do not stop root, but a file in a folder's place does.
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    nowhere = str(package / "__init__.py")
    code = f"from sitefold.cli.screen import working\nwith working(): {CALL}"
    output = run(package, code, HOME=nowhere, XDG_CACHE_HOME=nowhere)
    assert "8.0 0" in output
    assert "NUMBA_CACHE_DIR" in output
