"""Models in memory that keep up with recorded events and with their file."""
