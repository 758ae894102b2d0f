"""The files that several layers read: token blocks, counts, vocabularies, spaces and pipeline state."""
