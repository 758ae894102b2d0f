"""Builds the plan of a pipeline, runs it, and collects garbage."""
