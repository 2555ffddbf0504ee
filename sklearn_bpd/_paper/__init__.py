"""`BivariatePD`: the prior of Leisen and Lijoi (2010) as a public object.

`_model.priors.bivariate` defines the notation, and its `state` module defines the `prior` and
`state` arguments. `counts` has shape (cluster, 2): the row counts of each cluster in both samples.
"""
