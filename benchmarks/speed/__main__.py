"""Time the package against scikit-learn, on one core unless a study says otherwise.

    python -m benchmarks.speed [--shared DIRECTORY] [--studies draws peers ...]

Prints Markdown. Run it on an idle machine. `ten_million` runs only if --studies names it.
"""

import argparse
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.report import print_study
from benchmarks.speed import calls, draws, fits, prior
from benchmarks.speed.inputs import InputGenerator

DEFAULT_STUDIES = {
    "draws": draws.time_draws,
    "likelihoods": draws.time_likelihoods,
    "learning": draws.time_parameter_learning,
    "peers": fits.time_against_peers,
    "small": fits.time_small_fits,
    "scale": fits.time_large_fits,
    "subjects": fits.time_subject_fits,
    "two_cores": fits.time_two_cores,
    "calls": calls.time_calls,
    "start_up": calls.time_startup,
    "prior_tables": prior.time_prior_tables,
    "prior_calls": prior.time_prior_calls,
}
STUDIES = DEFAULT_STUDIES | {"ten_million": fits.time_ten_million_rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, help="the directory of workloads.py and data/")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(DEFAULT_STUDIES))
    parser.add_argument("--seed", type=int, default=101)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    inputs = InputGenerator(options.shared, options.seed)
    with threadpool_limits(1):
        fits.load_compiled_code(inputs)
        for name in options.studies:
            print_study(STUDIES[name], inputs)


if __name__ == "__main__":
    main()
