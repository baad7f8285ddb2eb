"""Reusable pipelines and models: a corpus goes in, registered results come out."""

import dimflow.jobs  # noqa: F401 (makes `import sisyphus` work)
