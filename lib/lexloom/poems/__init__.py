"""The poem generator: pseudo-random text, its topics, groups of related sentences, and a search for a poem."""
