"""One module for each verb, with `add_arguments(parser)` and `run(arguments) -> int`. Its docstring is its help.

All are imported for `--help`, so each imports what is slow only in `run`.
"""
