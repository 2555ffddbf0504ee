"""Forecasts from a table of species counts."""
