"""Delivers finished spans to the store's inbox and to a collector."""
