"""Trains the local judge, and writes its graph into the package.

    MECHTRACE_SAMPLES=FOLDER python training/train.py REPOSITORY... [--leave-out STYLE...]

It adds low-rank adapters (Hu and others, 2021) to an entailment model. The graph holds only the adapters and
the classifier: the judge takes the other weights from the base model when it loads.
"""

import argparse
import os
import random
import time
from pathlib import Path

import notes
import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional
from transformers import AutoModelForSequenceClassification

import examples
from mechtrace_attribution._judges import local, models

RANK = 16
FROZEN_LAYERS = 3  # of 12
LEARNING_RATE = 1e-3
# The share of the calibration pairs that both hold, and that the judge may call outdated. They are hard ones.
FALSE_ALARMS = 0.04


class Adapted(nn.Module):
    """A linear layer with an adapter. Its own weights keep their names, by which the judge finds them."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.adapter_in = nn.Parameter(torch.randn(RANK, linear.in_features) / linear.in_features**0.5)
        self.adapter_out = nn.Parameter(torch.zeros(linear.out_features, RANK))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.training:
            return functional.linear(x, self.weight, self.bias) + x @ self.adapter_in.T @ self.adapter_out.T
        # ONNX Runtime works this sum out once, when it loads the graph.
        return functional.linear(x, self.weight + self.adapter_out @ self.adapter_in, self.bias)


class Judge(nn.Module):
    """It starts as the base model's odds of a contradiction."""

    def __init__(self) -> None:
        super().__init__()
        base = AutoModelForSequenceClassification.from_pretrained(
            models.ENTAILMENT.name, revision=models.ENTAILMENT.revision, attention_probs_dropout_prob=0.0
        )
        self.deberta, self.pooler, self.classifier = (
            base.deberta.requires_grad_(False),
            base.pooler,
            base.classifier,
        )
        self.threshold = 0.0
        for layer in self.deberta.encoder.layer[FROZEN_LAYERS:]:
            for name in ("query_proj", "key_proj", "value_proj"):
                setattr(layer.attention.self, name, Adapted(getattr(layer.attention.self, name)))
            for part in (layer.attention.output, layer.intermediate, layer.output):
                part.dense = Adapted(part.dense)
        self._keep_near_positions()

    def _keep_near_positions(self) -> None:
        """No two tokens are further apart than a pair is long, so other positions only cost time."""
        encoder = self.deberta.encoder
        every, middle = encoder.get_rel_embedding, encoder.position_buckets
        encoder.get_rel_embedding = lambda: every()[middle - models.LONGEST : middle + models.LONGEST]
        for layer in encoder.layer:
            layer.attention.self.pos_ebd_size = models.LONGEST
            layer.attention.self.pos_dropout = nn.Identity()

    def log_odds(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        logits = self.classifier(self.pooler(self.deberta(input_ids, attention_mask)[0]))
        return logits[:, 0] - logits[:, 1:].logsumexp(1)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return torch.sigmoid(self.log_odds(input_ids, attention_mask) - self.threshold)


def batches(some: list[examples.Example]) -> list[tuple[dict[str, torch.Tensor], torch.Tensor]]:
    return [
        (
            {name: torch.from_numpy(values) for name, values in inputs.items()},
            torch.tensor([float(some[at].is_outdated) for at in positions]),
        )
        for positions, inputs in models.batches(models.ENTAILMENT, [one[:2] for one in some])
    ]


def train(
    judge: Judge, training: list[examples.Example], epochs: int, rate: float, rng: random.Random
) -> None:
    steps = []
    for _ in range(epochs):
        epoch = batches([examples.with_headings(one, rng) for one in rng.sample(training, len(training))])
        steps += rng.sample(epoch, len(epoch))
    adapters = [values for name, values in judge.named_parameters() if "adapter" in name]
    head = [*judge.pooler.parameters(), *judge.classifier.parameters()]
    optimizer = torch.optim.AdamW([{"params": adapters}, {"params": head, "lr": rate / 5}], rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: min((n + 1) / 30, 1 - n / len(steps)))
    judge.train()
    start, losses = time.monotonic(), []
    for number, (inputs, labels) in enumerate(steps, 1):
        # Some labels are wrong, so none is taken as certain.
        loss = functional.binary_cross_entropy_with_logits(judge.log_odds(**inputs), 0.01 + 0.98 * labels)
        loss.backward()
        nn.utils.clip_grad_norm_(adapters + head, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.item())
        if number % 25 == 0:
            seconds = time.monotonic() - start
            print(f"step {number} of {len(steps)}: loss {np.mean(losses[-25:]):.3f}, {seconds:.0f} s")
    judge.eval()


def third_pass(
    written: list[examples.Example], with_notes: list[examples.Example], rng: random.Random
) -> list[examples.Example]:
    """An entry's nearest neighbours may be on another subject altogether."""
    outdated = [one for one in written if one.is_outdated]
    return examples.unrelated(written, 1200, rng) + rng.sample(with_notes, 1200) + rng.sample(outdated, 700)


def calibrate(judge: Judge, calibration: list[examples.Example]) -> None:
    """Moves the odds so that a score of 0.5 gives the wanted share of false alarms."""
    with torch.no_grad():
        odds, labels = map(
            torch.cat, zip(*((judge.log_odds(**x), y) for x, y in batches(calibration)), strict=True)
        )
    for share in (0.1, 0.05, 0.02, 0.01, FALSE_ALARMS):
        judge.threshold = odds[labels == 0].quantile(1 - share).item()
        recall = (odds[labels == 1] > judge.threshold).float().mean()
        print(f"log odds over {judge.threshold:.2f}: {share:.0%} false alarms, recall {recall:.2f}")


def export(judge: Judge, path: Path) -> None:
    sample = torch.ones((2, 9), dtype=torch.int64)
    names = ["input_ids", "attention_mask"]
    torch.onnx.export(
        judge,
        (sample, sample.clone()),
        path,
        input_names=names,
        output_names=["score"],
        dynamic_axes={name: {0: "pair", 1: "token"} for name in names} | {"score": {0: "pair"}},
        do_constant_folding=False,
        dynamo=False,
    )
    model = onnx.load(path)
    for weights in model.graph.initializer:
        if weights.name.startswith("deberta.") and "adapter" not in weights.name:
            onnx.external_data_helper.set_external_data(weights, "model.safetensors")
            weights.ClearField("raw_data")
    model.doc_string = (
        f"Adapters for {models.ENTAILMENT.name} (Apache-2.0), trained in part on Memora (Apache-2.0)."
    )
    path.write_bytes(model.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("repositories", nargs="+", type=Path, help="clones of projects with notes for agents")
    parser.add_argument("--leave-out", nargs="+", choices=examples.STYLES, default=examples.LEFT_OUT)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--output", type=Path, default=local.GRAPH)
    given = parser.parse_args()
    samples = Path(os.environ.get("MECHTRACE_SAMPLES", ""))
    if not (samples / "updates/memora").is_dir():
        parser.error("set MECHTRACE_SAMPLES to the folder that has updates/memora")
    rng = random.Random(0)
    torch.manual_seed(0)
    training, calibration = examples.split(samples, given.leave_out, rng)
    print(f"{len(training):,} pairs, of which {sum(one.is_outdated for one in training):,} are outdated")
    judge = Judge()
    train(judge, training, given.epochs, LEARNING_RATE, rng)
    with_notes = notes.second_pass(given.repositories, training, rng)
    train(judge, with_notes, 1, LEARNING_RATE / 2, rng)
    train(judge, third_pass(training, with_notes, rng), 1, LEARNING_RATE / 4, rng)
    calibrate(judge, calibration)
    export(judge, given.output)


if __name__ == "__main__":
    main()
