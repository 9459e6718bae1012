"""A file for each instrument or format."""
