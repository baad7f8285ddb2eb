"""Training and search beside RETURNN and PyTorch. docs/performance.md gives the method."""
