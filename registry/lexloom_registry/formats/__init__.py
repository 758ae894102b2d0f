"""The stored formats of embeddings, studies and model cards."""
