"""Word error rates, with the counts that NIST's sclite gives."""
