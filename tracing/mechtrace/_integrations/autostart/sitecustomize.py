"""Python imports this as it starts, in a program that `mechtrace run` runs."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

# The environment may have a module of this name already, which this one hides.
_others = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
if (_spec := importlib.machinery.PathFinder.find_spec(__name__, _others)) and _spec.loader:
    _spec.loader.exec_module(importlib.util.module_from_spec(_spec))

if importlib.util.find_spec("mechtrace") is None:
    print(f"mechtrace: nothing is traced, since it is not installed for {sys.executable}.", file=sys.stderr)
else:
    importlib.import_module("mechtrace._integrations._autostart").install()
