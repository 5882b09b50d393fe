"""The public functions, which `mechtrace` exports."""
