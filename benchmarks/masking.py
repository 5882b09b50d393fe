"""How often ordinary text is masked, and how often a key of an unknown provider is missed.

None of the texts is known to hold a real credential, so every mask counts as a mistake, even that of an
example password in a README. `--show` prints the lines.
"""

import argparse
import importlib.metadata
import random
import string
import sysconfig
from pathlib import Path

from samples import folder_with

from mechtrace._capture._secrets import MASK, mask_secrets

ALPHABETS = {
    "letters and digits": string.ascii_letters + string.digits,
    "base64 for URLs": string.ascii_letters + string.digits + "-_",
    "lower case and digits": string.ascii_lowercase + string.digits,
}
KEYS = 20_000


def read_all(paths):
    return [path.read_text(errors="replace") for path in sorted(paths)]


def corpora():
    samples = folder_with("logs/SOURCES.md")
    return {
        "agents' logs": read_all((samples / "logs").rglob("*.json*")),
        "conversations and results": read_all(
            [*samples.glob("updates/**/*.json*"), *samples.glob("results/**/*.json*")]
        ),
        "Python's standard library": read_all(Path(sysconfig.get_path("stdlib")).glob("*.py")),
        "installed packages' READMEs": [
            one.read_text("METADATA") or "" for one in importlib.metadata.distributions()
        ],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    for name, texts in corpora().items():
        masked = [mask_secrets(text) for text in texts]
        masks = sum(
            after.count(MASK) - before.count(MASK) for before, after in zip(texts, masked, strict=True)
        )
        words = sum(len(text.split()) for text in texts)
        print(f"{name:28} {masks:4} masks in {words:9,} words   {masks / words * 1e6:5.1f} in a million")
        for text in masked if options.show else ():
            for before in text.split(MASK)[:-1]:
                print(f"    {before[-70:] + MASK!r}")
    rng = random.Random(0)
    for name, alphabet in ALPHABETS.items():
        keys = [f"abc_{''.join(rng.choices(alphabet, k=rng.randrange(30, 65)))}" for _ in range(KEYS)]
        missed = sum(mask_secrets(key) == key for key in keys)
        print(f"A prefix and 30 to 64 of {name:22} {missed / KEYS:6.2%} missed")


if __name__ == "__main__":
    main()
