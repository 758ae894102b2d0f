"""Tokenization, token arrays and text files."""
