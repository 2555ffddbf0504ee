"""Comparison of groups: differential abundance, differential state and overall distance.

The inputs are memberships, columns and a design. Nothing here depends on the mixture model.
"""
