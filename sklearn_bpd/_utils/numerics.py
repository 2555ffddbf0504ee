"""Floating-point constants that several modules share."""

# Added to a denominator, or to the argument of a logarithm, that may be exactly zero. Its
# reciprocal is finite, and it is negligible beside any nonzero quantity in the package.
TINY = 1e-300
