"""Your own jobs and models. A config imports recipe/mine.py as `mine`, and its name becomes part of their ids."""
