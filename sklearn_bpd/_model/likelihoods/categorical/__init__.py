"""Categorical columns."""
