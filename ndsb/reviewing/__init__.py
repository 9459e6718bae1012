"""Labelling in the browser: features, suggestions, the table of labels, the server and its page."""
