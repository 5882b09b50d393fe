"""Regression cases: a failed run saved as a file, which is replayed with no store."""
