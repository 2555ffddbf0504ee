"""The marginal Gibbs sampler.

`sweep` and `split_merge` are the MCMC moves, and `step` is the compiled loop that applies them to a
`state`. `run` calls that loop for one `chain`, `stages` divides a run into burn-in and recording,
and `ensemble` runs several chains in parallel.
"""
