# The study of "Topological Interpretations of GPT-3". Put its 100 texts beside this file as texts.jsonl,
# each a JSON object with `id` and `text`. docs/paper.md sets the results beside the paper's.
name: paper

corpus: {path: texts.jsonl, id_field: id}

# The paper trains word2vec on these texts alone, and does not say which of their 1,474 words it left out.
cooccurrence: {min_count: 2}

spaces:
  w2v: {method: word2vec, dim: 128, repeatable: true}
  gpt2: {method: transformer, model: openai-community/gpt2}
  sbert: {method: sentence-transformer, model: sentence-transformers/paraphrase-MiniLM-L6-v2, long_texts: truncate}

study:
  documents: 100
  # Of each pair, the earlier is scaled to the later. This order gives the rows of the paper's table 1.
  distances:
    edit: {metric: levenshtein}
    sbert: {metric: cosine, space: sbert}
    w2v-h0: {metric: bottleneck, space: w2v, homology: 0}
    w2v-h1: {metric: bottleneck, space: w2v, homology: 1}
    gpt2-h0: {metric: bottleneck, space: gpt2, homology: 0}
    gpt2-h1: {metric: bottleneck, space: gpt2, homology: 1}
    gpt2-h1-pca: {metric: bottleneck, space: gpt2, homology: 1, pca: 2}
