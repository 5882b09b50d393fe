"""Importers: each turns one kind of log into OTLP spans, which enter the store through its inbox."""
