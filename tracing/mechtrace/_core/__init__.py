"""The recorder, and the state that follows the agent's code: its run, its span and its plan."""
