"""Analyses the buckets of scopes on Apache Spark."""
