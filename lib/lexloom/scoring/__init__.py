"""Scores vectors on a user's task, item by item, and tests which differences are more than noise."""
