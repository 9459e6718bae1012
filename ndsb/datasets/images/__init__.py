"""From one file's bytes to a network's input: decoding, the foreground, aligning."""
