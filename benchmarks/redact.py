"""Scores `redact` on labelled sentences, and races it against Presidio.

The sentences are presidio/sentences.jsonl in the folder that BEAM_XFORM_SAMPLES names: part of
Microsoft's presidio-research data (MIT), with identities by Fake Name Generator (CC BY-SA 3.0 US).
"""

import importlib.util
import json
import os
import random
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path
from statistics import median
from string import digits

import pyarrow as pa

from beam_xform import transforms
from beam_xform.transforms.directive import Inputs
from benchmarks.suites import Settings
from tests.transforms import redaction_scores

MODEL = "dslim/bert-base-NER"


def redact(settings: Settings) -> None:
    path = Path(os.environ["BEAM_XFORM_SAMPLES"], "presidio/sentences.jsonl")
    sentences = redaction_scores.read(path)
    texts = [sentence["text"] for sentence in sentences]
    lines = ["redact c", *[f"redact c model {MODEL}"] * bool(importlib.util.find_spec("torch"))]
    seconds = {}
    for line in lines:
        started = time.process_time()
        shares = redaction_scores.shares_removed(line, sentences)
        print(f"\n| `{line}` | Share removed |\n|---|--:|")
        print(*(f"| {kind} | {share:.3f} |" for kind, share in sorted(shares.items())), sep="\n")
        if MODEL in line:
            seconds["`redact` with the model, loading included"] = time.process_time() - started

    python = os.environ.get("BEAM_XFORM_PRESIDIO_PYTHON", sys.executable)
    peer = [python, Path(__file__).with_name("peers") / "with_presidio.py", path]
    seconds = {
        "`redact`, in a chunk of 65,000": _cpu_seconds(texts, 65_000 // len(texts), settings.turns),
        f"`redact`, in a batch of {len(texts)}": _cpu_seconds(texts, 1, settings.turns),
        **seconds,
        **json.loads(subprocess.run(peer, stdout=subprocess.PIPE, check=True).stdout),
    }
    ours = next(iter(seconds.values()))
    print("\n| For each sentence | CPU µs | Ratio |\n|---|--:|--:|")
    for name, taken in seconds.items():
        print(f"| {name} | {taken / len(texts) * 1e6:,.0f} | {taken / ours:,.0f} |")


def _cpu_seconds(texts: list[str], copies: int, turns: int) -> float:
    """For one copy. Each further copy has other digits, as a repeat is confirmed only once."""
    shuffle = random.Random(0).sample
    spellings = [digits, *("".join(shuffle(digits, 10)) for _ in range(copies - 1))]
    values = pa.array(t.translate(str.maketrans(digits, s)) for s in spellings for t in texts)
    change = partial(transforms.parse("redact c").change, values, Inputs())
    return median(timeit.repeat(change, timer=time.process_time, repeat=turns, number=1)) / copies
