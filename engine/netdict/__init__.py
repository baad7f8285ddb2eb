"""Networks written as RETURNN-style dicts. Each layer class is a thin adapter over `dimflow.engine.ops`."""
