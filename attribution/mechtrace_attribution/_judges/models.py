"""Finds the base models' files, on the Hugging Face hub or in the user's folder, and loads them."""

import functools
import importlib.util
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mechtrace_attribution._errors import MechtraceError

FOLDER = "MECHTRACE_MODELS"
LONGEST = 128  # tokens

_EXTRA = ("huggingface_hub", "onnxruntime", "safetensors", "tokenizers")
_BATCH = 32


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, _EXTRA)):
        raise MechtraceError(
            "a judge needs more packages. Install mechtrace with its extra [judge], or give --judge none"
        )


class BaseModel(NamedTuple):
    name: str
    revision: str

    def file(self, path: str) -> str:
        check_installed()
        if folder := os.environ.get(FOLDER):
            if not (file := Path(folder).expanduser() / self.name / path).is_file():
                raise MechtraceError(f"{FOLDER} is set, but there is no {file}")
            return str(file)
        import huggingface_hub

        try:
            return str(huggingface_hub.hf_hub_download(self.name, path, revision=self.revision))
        except Exception as error:  # its HTTP client's errors have no common base with its own
            raise MechtraceError(
                f"cannot download {path} of {self.name}: {error}\nWith no network, set {FOLDER} to a folder"
                f" that has {self.name}/{path}"
            ) from None


EMBEDDER = BaseModel("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")
ENTAILMENT = BaseModel("cross-encoder/nli-deberta-v3-xsmall", "a150876415327c80daeff35ca6f68f5ed8cf5c24")


def session(graph: str, weights: dict[str, NDArray[Any]] | None = None) -> Any:
    """`weights` are those that the graph names and does not hold."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if weights:
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values()))
        options.add_external_initializers(list(weights), values)
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def batches(
    model: BaseModel, texts: Sequence[str] | Sequence[tuple[str, str]]
) -> Iterator[tuple[list[int], dict[str, Any]]]:
    """The positions of some texts of about one length, and a model's inputs for them."""
    tokens = [encoded.ids for encoded in _tokenizer(model).encode_batch(list(texts))]
    order = sorted(range(len(tokens)), key=lambda at: len(tokens[at]))
    for start in range(0, len(order), _BATCH):
        positions = order[start : start + _BATCH]
        ids = np.zeros((len(positions), len(tokens[positions[-1]])), np.int64)
        mask = np.zeros_like(ids)
        for row, at in enumerate(positions):
            ids[row, : len(tokens[at])], mask[row, : len(tokens[at])] = tokens[at], 1
        yield positions, {"input_ids": ids, "attention_mask": mask}


@functools.cache
def _tokenizer(model: BaseModel) -> Any:
    file = model.file("tokenizer.json")
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(file)
    tokenizer.encode_special_tokens = True  # "[SEP]" in a memory is only text
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST)
    return tokenizer
