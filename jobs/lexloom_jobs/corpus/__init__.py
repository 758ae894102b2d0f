"""Lists the files of a corpus, partitions them into shards, and streams their documents."""
