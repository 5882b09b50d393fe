class MechtraceError(Exception):
    """Bad input or a store that cannot be used. The message is meant for the user."""
