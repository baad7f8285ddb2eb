"""Language models: n-grams with their ARPA format, and the scores of neural ones."""
