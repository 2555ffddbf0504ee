"""Numeric columns with full covariance matrices."""
