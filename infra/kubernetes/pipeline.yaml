name: news
corpus: {path: s3://lexloom/news/}
spaces:
  words: {method: svd, dim: 300}
  sbert: {method: sentence-transformer, model: sentence-transformers/all-MiniLM-L6-v2}
embeddings:
  documents: {space: sbert}
