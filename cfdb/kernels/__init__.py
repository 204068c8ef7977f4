"""Matrices in, matrices out. Nothing here knows of a database."""
