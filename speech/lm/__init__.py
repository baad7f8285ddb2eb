"""N-gram language models: training, the ARPA format and perplexity."""
