"""The judge that runs on the CPU: an entailment model, with the adapters that training/train.py made."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mechtrace_attribution._judges import models

GRAPH = Path(__file__).with_name("local.onnx")


def scores(pairs: Sequence[tuple[str, str]]) -> list[float]:
    found = np.zeros(len(pairs))
    for positions, inputs in models.batches(models.ENTAILMENT, [(older, newer) for older, newer in pairs]):
        [found[positions]] = _session().run(None, inputs)
    return list(found.clip(0, 1))


@functools.cache
def _session() -> Any:
    file = models.ENTAILMENT.file("model.safetensors")
    from safetensors.numpy import load_file

    # The graph holds the adapters and the classifier, and names the base model's encoder.
    weights = {name: values for name, values in load_file(file).items() if values.dtype == np.float32}
    return models.session(
        str(GRAPH), {name: weights[name] for name in weights if name.startswith("deberta.")}
    )
