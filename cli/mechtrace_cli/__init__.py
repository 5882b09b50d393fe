"""The mechtrace command: parse, call, print."""
