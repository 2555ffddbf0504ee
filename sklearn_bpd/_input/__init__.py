"""Conversion between the user's arrays or data frames and validated tables with a design."""
