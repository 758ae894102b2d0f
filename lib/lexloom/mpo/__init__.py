"""Matrix product optimized (MPO) embeddings: a matrix for each word, such that the corpus's product is large."""
