"""The embedded Sisyphus-compatible manager and the `sis` command."""
