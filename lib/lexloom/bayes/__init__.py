"""Bayesian word profiles, and the transformer that refines them with the words of a document."""
