"""From MCMC draws to clusters: a point estimate, merging and splitting rules, and a hierarchy."""
