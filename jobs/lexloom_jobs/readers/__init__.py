"""Readers for input files other than the corpus, with one module per file type."""
