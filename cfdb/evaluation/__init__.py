"""Measuring models on rows that were held out from them."""
