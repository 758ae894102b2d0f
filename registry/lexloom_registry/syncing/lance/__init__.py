"""The target for LanceDB."""
