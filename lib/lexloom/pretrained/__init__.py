"""Spaces that run a pretrained transformer."""
