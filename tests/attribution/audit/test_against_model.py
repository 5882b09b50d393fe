import random
from collections import Counter

import pytest

import mechtrace_attribution as ma
from tests.attribution.audit.model import play
from tests.helpers import deliver, inbox_batches

HISTORIES = 150


@pytest.mark.parametrize("seed", range(3))
def test_links_and_findings_equal_the_models_however_spans_arrive(story, tmp_path, seed):
    rng = random.Random(seed)
    models = {f"s{n}": play(rng, f"s{n}") for n in range(HISTORIES)}
    batches = inbox_batches(story.store)
    arriving = batches + rng.sample(batches, len(batches) // 3)
    rng.shuffle(arriving)
    for part in range(3):
        deliver(tmp_path / "shuffled", arriving[part::3])
        shuffled = ma.open(tmp_path / "shuffled")

    audit = shuffled.audit()
    links = shuffled.sql(
        "select scope, key, content, write_run_id from reads where found order by start_time, item"
    )
    assert audit.spans == len(batches)
    for scope, model in models.items():
        assert links.filter(scope=scope).drop("scope").rows() == model.links, scope
        found = (
            audit.findings.filter(scope=scope, evidence="observed").select("kind", "key", "run_ids").rows()
        )
        assert sorted((kind, key, sorted(runs)) for kind, key, runs in found) == sorted(model.findings()), (
            scope
        )
    kinds = Counter(audit.findings["kind"])
    assert min(kinds[k] for k in ("stale_read", "never_read", "lost_write", "failed_write", "duplicate")) >= 5
    assert audit.findings.equals(ma.open(story.store).audit().findings)
