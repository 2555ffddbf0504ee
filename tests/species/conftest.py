import pytest

from tests.species.helpers import fit_with_short_chains, make_lognormal_counts


@pytest.fixture(scope="session")
def lognormal_fit():
    """The fit of a finite species pool, with samples of unequal size."""
    return fit_with_short_chains(make_lognormal_counts(400, (900, 500), 0))
