"""Reads the spans of libraries that depart from the GenAI and OpenInference conventions."""
