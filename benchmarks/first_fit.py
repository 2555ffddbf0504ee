"""Measure the CPU time of first fits with an empty compile cache, and of the same fits warm.

    python -m benchmarks.first_fit [--baseline DIRECTORY]

Prints Markdown. DIRECTORY is another checkout, which is measured in the same run.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.report import format_markdown

# It uses only the public interface, so that it also runs in a checkout of an earlier release.
_SCRIPT = """
import json, time, warnings
import numpy as np, pandas as pd
from sklearn_bpd import BivariatePDClustering

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
clusters = rng.integers(3, size=600)
numeric = pd.DataFrame(rng.normal(6 * np.eye(3)[clusters])).add_prefix("x")
mixed = numeric.assign(category=np.array(list("abcd"))[clusters + (rng.random(600) < 0.3)])

def measure_fit(X, group_count):
    groups = np.arange(len(X)) % group_count if group_count > 1 else None
    start = time.process_time()
    BivariatePDClustering(random_state=0).fit(X, sample_group=groups)
    return time.process_time() - start

cases = [(X, group_count) for X in (numeric, mixed) for group_count in (2, 1, 3)]
first_seconds = [measure_fit(*case) for case in cases]
warm_seconds = [min(measure_fit(*case) for _ in range(5)) for case in cases]
print(json.dumps({
    "First numeric fit": first_seconds[0],
    "Six first fits": sum(first_seconds),
    "Six warm fits": sum(warm_seconds),
}))
"""


def measure_checkout(directory: Path) -> dict[str, float]:
    """Return the CPU seconds that `_SCRIPT` reports for the package in `directory`."""
    with TemporaryDirectory() as cache_directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory, "OMP_NUM_THREADS": "1"}
        output = subprocess.check_output(
            [sys.executable, "-c", _SCRIPT], cwd=directory, env=environment
        )
    return json.loads(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--baseline", type=Path, help="a checkout to compare with")
    options = parser.parse_args()
    table = pd.DataFrame({"CPU seconds": measure_checkout(Path(__file__).parents[1])})
    if options.baseline:
        table["Baseline"] = pd.Series(measure_checkout(options.baseline))
        table["Ratio"] = table["CPU seconds"] / table["Baseline"]
    print(format_markdown(table))


if __name__ == "__main__":
    main()
