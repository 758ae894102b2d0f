"""Versions in MLflow: ownership, publication, gates, promotion and retention."""
