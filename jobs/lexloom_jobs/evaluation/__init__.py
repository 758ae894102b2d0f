"""Scores a space, and aligns it to the champion."""
