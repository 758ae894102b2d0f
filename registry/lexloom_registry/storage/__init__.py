"""Locations, immutable artifacts, the store and its locks."""
