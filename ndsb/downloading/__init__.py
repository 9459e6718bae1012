"""Fetching the labelled images from NOAA or Kaggle, whole or not at all."""
