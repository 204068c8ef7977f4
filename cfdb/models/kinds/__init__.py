"""The kinds of model. A file here that defines a ModelKind is found by itself."""
