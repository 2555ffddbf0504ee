"""The priors on the weights, the likelihoods, and the posterior that they define."""
