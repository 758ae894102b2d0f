"""The settings of a pipeline, and the loader of its file."""
