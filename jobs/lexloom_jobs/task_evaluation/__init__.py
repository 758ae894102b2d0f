"""Scores and ranks the spaces on the user's tasks: the `evaluations` section of a pipeline."""
