"""Models in memory: fitting them to a history, and scoring users with them."""
