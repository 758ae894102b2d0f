"""Parsing and dialect detection for delimited text: corpora, edge lists, rated pairs, analogies and matrices."""
