"""The questions that a store answers: its audit, its scores, a run, a key's life."""
