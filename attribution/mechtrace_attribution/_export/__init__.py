"""Sends a store's spans and findings to a file or a collector, as OTLP."""
