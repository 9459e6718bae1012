"""Vectorised, threaded Numba code on plain arrays. Images here are (batch, row, column, channel)."""
