"""Corpora, audio, features, units and scoring. Only recognition needs TensorFlow, and nothing needs a manager."""
