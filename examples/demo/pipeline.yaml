# `make demo` writes the corpus and runs this file.
name: demo

corpus:
  path: ../../build/demo.jsonl
  id_field: id

cooccurrence: {min_count: 5, window: 5}

spaces:
  words: {method: svd, dim: 100}
  w2v: {method: word2vec, dim: 100, algorithm: skip-gram, epochs: 10}
  gpt2: {method: transformer, model: openai-community/gpt2}
  sbert: {method: sentence-transformer, model: sentence-transformers/all-MiniLM-L6-v2}

study:
  documents: 100
  distances:
    edit: {metric: levenshtein}
    words: {metric: cosine, space: words}
    w2v-h0: {metric: bottleneck, space: w2v, homology: 0}
    w2v-h1: {metric: bottleneck, space: w2v, homology: 1}
    gpt2-h0: {metric: bottleneck, space: gpt2, homology: 0}
    gpt2-h1: {metric: bottleneck, space: gpt2, homology: 1}
    sbert: {metric: cosine, space: sbert}
