"""Brings a table in a vector database to a version of embeddings."""
