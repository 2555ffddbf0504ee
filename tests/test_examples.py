"""Each example runs in a headless subprocess, and prints the results that its text describes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXPECTED_PATTERNS = {
    "plot_before_and_after": [
        r"referral .* unclear +days_waited\nvideo .* up",
        # The q-value, the difference, and its terms `from_weights` and `from_within`.
        r"\nminutes +0\.00 +-2\.\d+ +-3\.\d+ +-?0\.\d+\n",
        r"\ndays_waited +0\.00 +1\.\d+ +-?0\.0\d +1\.\d+\n",
    ],
    "plot_cytometry": [r"\nCD8 T .* CD69\n", r"\nNK +up"],
    "plot_dask_chains": ["as on one core: True", "Converged: True"],
    "plot_fcs_files": [r"\nCD8 T .* CD69\n", r"\nNK .* up", r"P9 +treated +NK +\d+"],
    "plot_paper_quantities": [r"0\.418"],
    "plot_penguins": [
        r"\n0 +shared .*% to .* Adelie\n1 +only Biscoe .* Gentoo\n2 +only elsewhere .* Chinstrap\n$"
    ],
    "plot_search": ["only upstream", "only downstream", r"gaussian +diag +-\d"],
    "plot_species": ["discount"],
}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_prints_expected_output(script, tmp_path):
    for package in ("anndata", "flowio"):
        if f"pip install {package}" in script.read_text():
            pytest.importorskip(package)
    display_variables = ("DISPLAY", "WAYLAND_DISPLAY")
    environment = {
        name: value for name, value in os.environ.items() if name not in display_variables
    }
    environment |= {"MPLBACKEND": "agg", "PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "ConvergenceWarning" not in result.stderr
    patterns = EXPECTED_PATTERNS[script.stem]
    assert [pattern for pattern in patterns if not re.search(pattern, result.stdout)] == []
    assert max(map(len, result.stdout.splitlines())) <= 100
    assert list(tmp_path.iterdir()) == []
