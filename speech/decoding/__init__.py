"""From the posteriors of a CTC model to words. Nothing here needs TensorFlow."""
