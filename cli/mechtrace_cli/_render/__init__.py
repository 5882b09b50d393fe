"""Prints results for a terminal."""
