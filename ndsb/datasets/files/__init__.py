"""Folders and zips, and the bytes of the files in them."""
