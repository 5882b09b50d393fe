"""Tool definitions: reading them, checking calls against them, and changing them for experiments."""
