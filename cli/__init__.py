"""The `dimflow` command."""
