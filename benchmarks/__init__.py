"""Benchmarks of sklearn-bpd. Run them from the repository root with ``python -m``."""
