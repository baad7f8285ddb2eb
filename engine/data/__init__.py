"""Datasets, the planning of batches, and the tf.data pipeline that reads them."""
