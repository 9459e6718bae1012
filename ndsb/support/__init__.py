"""Plumbing that knows nothing of plankton: files, tables, progress and messages."""
