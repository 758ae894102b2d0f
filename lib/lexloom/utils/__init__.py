"""Batching, progress and threads."""
