"""Each network as a list of named layers, and building its graphs from that list."""
