"""From corpus files to tokens, counts and records."""
