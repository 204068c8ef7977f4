"""The DuckDB file: access, schema, and tables to and from matrices."""
