"""Tsetlin machines: weighted conjunctions of literals, learned by automata (Granmo 2018)."""
