"""Finds the public data that some benchmarks read."""

import os
import sys
from pathlib import Path


def folder_with(*names):
    """$MECHTRACE_SAMPLES. Exits unless it holds these files."""
    folder = os.environ.get("MECHTRACE_SAMPLES")
    for name in names:
        if not folder or not Path(folder, name).is_file():
            sys.exit(f"Set MECHTRACE_SAMPLES to the folder that holds {name}.")
    return Path(folder)
