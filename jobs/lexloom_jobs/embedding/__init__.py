"""Embeds a corpus into segments that versions share. `assembly` describes the flow."""
