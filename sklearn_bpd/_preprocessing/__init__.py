"""The transformation of validated columns into the rows that the likelihoods model, and back.

It makes the results invariant to units, ties, redundant columns and the order of the rows.
"""
