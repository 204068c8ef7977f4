"""Measurements against peers and targets. See docs/performance.md."""
