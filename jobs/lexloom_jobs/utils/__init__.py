"""Utilities with no dependency on pipeline settings."""
