"""A module for each format of corpus. Its `read(path, importer)` hands each entry and each problem to the importer."""
