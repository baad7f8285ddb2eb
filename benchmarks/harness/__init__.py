"""The parts of speed.py. docs/performance.md gives the method."""
