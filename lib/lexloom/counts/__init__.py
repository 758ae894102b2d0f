"""Distance-weighted co-occurrence counts."""
