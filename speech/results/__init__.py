"""The results of a run's experiments: as tables, and as a page."""
