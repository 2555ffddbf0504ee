"""Columns of counts."""
