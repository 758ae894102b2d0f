"""Resolves, loads, pulls and compares versions."""
