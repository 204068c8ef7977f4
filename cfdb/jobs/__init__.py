"""Work that changes a file or sends its results out: refresh, stored lists, publish, forget."""
