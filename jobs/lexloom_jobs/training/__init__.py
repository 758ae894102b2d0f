"""From preprocessed inputs to a stored space."""
