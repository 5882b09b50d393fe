"""Runs the audit's groups of scopes on Apache Spark."""
