"""The judge that runs on the CPU: an entailment model, with the adapters that training/train.py made."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mechtrace_attribution._audit.text import events
from mechtrace_attribution._audit.text.disagreement import number_two_things
from mechtrace_attribution._judges import models

GRAPH = Path(__file__).with_name("local.onnx")

_CORRECTION = re.compile(r"(?i)\b(?:correct\w*|mistake\w*|wrong|not|never|instead|replaces)\b|n't\b")


def scores(pairs: Sequence[tuple[str, str]]) -> list[float]:
    found = np.zeros(len(pairs))
    asked = np.array([at for at, pair in enumerate(pairs) if not _are_two_occasions(*pair)], int)
    for positions, inputs in models.batches(
        models.ENTAILMENT, [(pairs[at][0], pairs[at][1]) for at in asked]
    ):
        [found[asked[positions]]] = _session().run(None, inputs)
    return list(found.clip(0, 1))


def _are_two_occasions(older: str, newer: str) -> bool:
    """The model takes like sentences with other figures for a contradiction, so the rules settle these."""
    older, newer = (text.rpartition(" > ")[2] for text in (older, newer))
    are_events = events.is_event(older) and events.is_event(newer)
    return (are_events or number_two_things(older, newer)) and not _CORRECTION.search(newer)


@functools.cache
def _session() -> Any:
    file = models.ENTAILMENT.file("model.safetensors")
    from safetensors.numpy import load_file

    # The graph holds the adapters and the classifier, and names the base model's encoder.
    weights = {name: values for name, values in load_file(file).items() if values.dtype == np.float32}
    return models.session(
        str(GRAPH), {name: weights[name] for name in weights if name.startswith("deberta.")}
    )
