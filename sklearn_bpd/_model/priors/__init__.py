"""The priors on the mixture weights. They implement the protocols of `interface`."""
