"""Searching for a model's best settings within a time budget."""
