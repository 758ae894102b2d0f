"""Pipelines, their stages, the engines that run them, the report and the command line."""
