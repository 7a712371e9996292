"""Readers, benchmarks, splits and words."""
