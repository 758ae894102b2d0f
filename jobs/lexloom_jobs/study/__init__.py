"""The correlation study."""
