"""Implementations of the commands that run no pipeline."""
