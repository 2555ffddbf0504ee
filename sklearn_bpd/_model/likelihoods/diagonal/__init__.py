"""Numeric columns that are independent within a component."""
