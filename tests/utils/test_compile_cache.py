"""The compile cache, on a small package built around a copy of the compiler modules."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from sklearn_bpd._utils import compile_cache, jit, source_digest, struct_types, structs

CALLEE = """
from toy._utils.jit import inner
from toy.constants import OFFSET

@inner
def get_value():
    return {} + OFFSET
"""
CALLER = """
from toy._utils.jit import kernel
from toy.callee import get_value
from toy.report import format_value

@kernel
def compute_value(factor):
    return int(factor * get_value())
"""
PROGRAM = "from toy import compute_value; print(compute_value(1))"
FULL_DISK = """
import os
replace = os.replace
def raise_disk_full(source, target):
    if str(target).endswith(".nbc"):
        raise OSError("No space left on device")
    replace(source, target)
os.replace = raise_disk_full
"""
# Both processes call the kernel only after both have imported it.
BARRIER = """
import os, pathlib, time, toy
pathlib.Path(f"{os.getpid()}.ready").touch()
while len(list(pathlib.Path().glob("*.ready"))) < 2:
    time.sleep(0.001)
"""


class Result(NamedTuple):
    value: int
    cache_hit_count: int
    message_count: int


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "toy"
    (directory / "_utils").mkdir(parents=True)
    for module in (compile_cache, jit, source_digest, struct_types, structs):
        path = Path(module.__file__)
        source = path.read_text(encoding="utf-8").replace("sklearn_bpd", "toy")
        (directory / "_utils" / path.name).write_text(source, encoding="utf-8")
    (directory / "constants.py").write_text("OFFSET = 0")
    (directory / "report.py").write_text("format_value = str")
    (directory / "__init__.py").write_text(CALLER)
    (directory / "callee.py").write_text(CALLEE.format(1))
    return directory


def start_program(package, prelude="", **variables):
    environment = os.environ | variables | {"NUMBA_DEBUG_CACHE": "1"}
    environment.pop("NUMBA_CACHE_DIR", None)
    return subprocess.Popen(
        [sys.executable, "-B", "-c", prelude + PROGRAM],
        cwd=package.parent,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def wait_for_result(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    message_count = errors.count(compile_cache.COMPILING_MESSAGE)
    return Result(int(output.split()[-1]), output.count("data loaded"), message_count)


def run_program(package, prelude="", **variables):
    """Return the value that the program prints, and its number of cache hits."""
    return wait_for_result(start_program(package, prelude, **variables))[:2]


def test_cache_is_used_until_a_callee_in_another_file_changes(package):
    assert run_program(package) == (1, 0)
    assert run_program(package) == (1, 1)
    (package / "callee.py").write_text(CALLEE.format(2))
    assert run_program(package) == (2, 0)


def test_editing_a_module_without_compiled_code_keeps_the_cache(package):
    assert run_program(package) == (1, 0)
    (package / "report.py").write_text("format_value = repr")
    assert run_program(package) == (1, 1)


def test_edit_between_import_and_first_call_caches_no_stale_code(package):
    edit = "import toy, pathlib; pathlib.Path('toy/constants.py').write_text('OFFSET = 10')\n"
    assert run_program(package, edit) == (1, 0)
    assert run_program(package) == (11, 0)


def test_editing_an_imported_constant_invalidates_the_cache(package):
    assert run_program(package) == (1, 0)
    (package / "constants.py").write_text("OFFSET = 10")
    assert run_program(package) == (11, 0)


def test_sampler_depends_on_the_interfaces_and_on_no_implementation():
    dependencies = source_digest.find_dependencies("sklearn_bpd._mcmc.step")
    assert {name for name in dependencies if "._mcmc" not in name and "._utils" not in name} == {
        "sklearn_bpd._model.likelihoods.interface",
        "sklearn_bpd._model.priors.interface",
    }


def test_message_is_printed_only_when_compiling(package):
    assert wait_for_result(start_program(package)).message_count == 1
    next(package.rglob("announced")).unlink()
    assert wait_for_result(start_program(package)).message_count == 0


def test_one_process_compiles_and_the_other_loads_its_result(package):
    processes = [start_program(package, BARRIER) for _ in range(2)]
    assert sorted(map(wait_for_result, processes)) == [Result(1, 0, 1), Result(1, 1, 0)]


def test_failed_write_after_an_edit_runs_no_stale_code(package):
    assert run_program(package) == (1, 0)
    (package / "callee.py").write_text(CALLEE.format(2))
    assert run_program(package, FULL_DISK) == (2, 0)
    assert run_program(package) == (2, 0)


def test_failed_write_for_a_second_argument_type_is_ignored(package):
    assert run_program(package, "import toy; toy.compute_value(1.0)" + FULL_DISK) == (1, 0)


@pytest.mark.parametrize("value", [1, 2], ids=["current", "stale"])
def test_corrupt_index_is_ignored(package, value):
    run_program(package)
    (index,) = package.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:40])
    (package / "callee.py").write_text(CALLEE.format(value))
    assert run_program(package) == (value, 0)


def test_kernels_run_without_a_writable_cache_directory(package):
    # A file at the directory's path stops even root, whom permissions would not.
    for directory in (package, package / "_utils"):
        (directory / "__pycache__").touch()
    home = str(package / "__pycache__" / "home")
    assert run_program(package, HOME=home, XDG_CACHE_HOME=home) == (1, 0)
    assert not list(package.parent.rglob("*.nbi"))
