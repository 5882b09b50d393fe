"""The process in which experiments and blame call the user's agent."""
