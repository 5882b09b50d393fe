"""The Dash app for triage. `mechtrace serve` starts it."""
