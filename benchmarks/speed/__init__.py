"""The speed benchmark: a file for each group of studies."""
