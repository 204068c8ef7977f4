"""Models in memory: their settings, their kinds, and fitting them to interactions."""
