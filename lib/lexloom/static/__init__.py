"""Static text embeddings: tables of token vectors that are trained on a corpus, distilled, or published."""
