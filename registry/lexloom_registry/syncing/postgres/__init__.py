"""The target for PostgreSQL with pgvector."""
