"""Stages, plans, and their two interpreters: the executor and the dry run."""
