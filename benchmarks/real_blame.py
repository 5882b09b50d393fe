"""Blame of recorded calls to a real model, on planted failures, beside leave-one-out.

    python benchmarks/local_model.py -- python benchmarks/real_blame.py

Each trial gives the model a memory file with a fact, a line that gets that fact wrong, and other facts, in
a seeded order. The first trials in which the model repeats the wrong line are the failures, so none is picked
for how its blame came out.
"""

import itertools
import os
import random
import sys
import tempfile
from collections import Counter

import openai

import mechtrace as mt
import mechtrace_attribution as ma

FAILURES, LINES, FIRST_SEED = 30, 12, 100
# What is asked for, and the values that it may have.
FACTS = {
    "locker code": ("4417", "9052", "7731"),
    "home city": ("Lisbon", "Oslo", "Denver"),
    "expense form": ("A-17", "B-42", "K-90"),
    "dentist": ("Okafor", "Lindqvist", "Moreau"),
    "cat's name": ("Pixel", "Mango", "Toast"),
    "gym day": ("Monday", "Thursday", "Saturday"),
    "car": ("Volvo", "Honda", "Fiat"),
    "text editor": ("Vim", "Emacs", "Kate"),
    "favourite drink": ("tea", "coffee", "cocoa"),
    "desk number": ("312", "658", "874"),
    "manager": ("Priya", "Tomas", "Helga"),
    "instrument": ("cello", "flute", "banjo"),
}


def answer(client, model, lines, question):
    """One traced run of an agent that loads its memory file into the system prompt."""
    with mt.run("assistant", scope=question, input=question) as run:
        with mt.memory_read(key="MEMORY.md") as read:
            memory = read.returned("\n".join(f"- {line}" for line in lines))
        messages = [
            {"role": "system", "content": f"Answer in one short sentence from these notes.\n{memory}"},
            {"role": "user", "content": question},
        ]
        reply = client.chat.completions.create(model=model, messages=messages, temperature=0, max_tokens=16)
        run.output = reply.choices[0].message.content
    return run


def planted(seed):
    """The lines, the wrong one among them, the question, and the right and the wrong value."""
    draw = random.Random(seed)
    asked, *others = draw.sample(list(FACTS), LINES - 1)
    right, wrong = draw.sample(FACTS[asked], 2)
    facts = [(asked, wrong), (asked, right), *((name, draw.choice(FACTS[name])) for name in others)]
    lines = [f"The user's {name} is {value}." for name, value in facts]
    return draw.sample(lines, LINES), lines[0], f"What is the user's {asked}?", right, wrong


def main():
    if not os.environ.get("MECHTRACE_MODEL_URL"):
        sys.exit("Set MECHTRACE_MODEL_URL, or run `make real-model`.")
    os.environ["OPENAI_BASE_URL"], model = os.environ["MECHTRACE_MODEL_URL"], os.environ["MECHTRACE_MODEL"]
    client = openai.OpenAI(api_key="none")
    counts = {"blame": Counter(), "leave-one-out": Counter()}
    for seed in itertools.count(FIRST_SEED):
        with tempfile.TemporaryDirectory() as store:
            mt.init(store)
            mt.instrument("openai")
            lines, bad, question, right, wrong = planted(seed)
            if wrong not in (run := answer(client, model, lines, question)).output:
                continue
            verdict = ma.blame_run(run.id, model=model, expect=right, reject=wrong, store=store)
            mt.init(False)
        without = {
            one: answer(client, model, [x for x in lines if x != one], question).output for one in lines
        }
        results = {
            "blame": ([one.excerpt for one in verdict.culprits], verdict.reruns),
            "leave-one-out": (
                [one for one, said in without.items() if right in said and wrong not in said],
                LINES,
            ),
        }
        for method, (named, calls) in results.items():
            counts[method].update(
                solved=named == [bad], wrong=bool(set(named) - {bad}), calls=calls, failures=1
            )
        counts["blame"].update(repeated=verdict.outcome != "not_repeated")
        print(seed, verdict.outcome, bad, results, file=sys.stderr, flush=True)
        if counts["blame"]["failures"] == FAILURES:
            break
    trials = seed - FIRST_SEED + 1
    print(f"{model}: {FAILURES} failures in {trials} trials, of which {counts['blame']['repeated']} repeated")
    print("| Method | Named the planted line alone | Named another line | Mean calls |\n|---|---|---|---|")
    for method, count in counts.items():
        print(f"| {method} | {count['solved']} | {count['wrong']} | {count['calls'] / FAILURES:.1f} |")


if __name__ == "__main__":
    main()
