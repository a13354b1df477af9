"""One-off commands, against importing the libraries that they need."""

import subprocess
import sys
from pathlib import Path
from uuid import uuid4

from training import timed

from lookwhere.app.demo import SAMPLE


def seconds(*arguments):
    command = [sys.executable, *arguments]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


def question():
    return f"What color is the cup at table {uuid4().int % 10**6}?"


def rows(model: Path):
    """Each question is new to the cache, and the photo is not."""
    baseline = "importing torch and spaCy", seconds("-c", "import spacy, torch")
    linking = seconds("-m", "lookwhere", "links", question(), "--region", "cup")
    yield "one-off links", *baseline, linking
    for name, options in (("focus", ["--model", model]), ("pretrained model", [])):
        times = [seconds("-m", "lookwhere", "ask", SAMPLE, question(), *options) for _ in range(2)]
        yield f"one-off ask, {name}", *baseline, times[1]
