"""The likelihoods: one subpackage each, behind the protocols of `interface`."""
