"""A file for each kind of source. `sources.tables` turns any of them into tables."""
