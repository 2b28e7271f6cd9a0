"""Benchmarks. Each takes the path of the data, which is not part of the project."""
