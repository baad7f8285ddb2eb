"""Sisyphus jobs for each step from corpus to results. Importing this package makes `import sisyphus` work.

A job's id starts with its module and class, so neither is ever renamed.
"""

from dimflow.workflow.bootstrap import ensure_sisyphus

ensure_sisyphus()
