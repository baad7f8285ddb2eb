"""Training a model from a RETURNN-style config."""
