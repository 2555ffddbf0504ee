"""Compilation, SIMD, numerical helpers and argument validation."""
