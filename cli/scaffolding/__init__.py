"""What `dimflow init` does: measure the corpora, plan a system, and write its config and folder."""
