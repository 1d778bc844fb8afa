"""Benchmarks. docs/benchmarks.md and docs/matching.md give their commands and results."""
