"""Evaluates the gates, registers versions, and records the run."""
