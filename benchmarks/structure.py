"""Structure from a cold cache, against spaCy's parse alone: `python benchmarks/structure.py DATA`.

Each side runs in a new process, so both pay for their imports and for loading their models.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from lookwhere.core import hub
from lookwhere.core.settings import LinkSettings
from lookwhere.data.read import read
from lookwhere.structure import pipeline

READ = "import json, sys; texts, names = json.load(sys.stdin)\n"
# The same components and batches as ours: the tagger and the parser.
PARSE = """
from lookwhere.structure.pipeline import pipeline
for _ in pipeline().pipe(texts, batch_size=256):
    pass
"""
STRUCTURE = """
from lookwhere.core.settings import LinkSettings
from lookwhere.structure.linker import Linker
Linker(LinkSettings()).link(texts, [tuple(some) for some in names])
"""


def seconds(program: str, questions: str) -> float:
    with TemporaryDirectory() as cache:
        start = perf_counter()
        subprocess.run(
            [sys.executable, "-c", READ + program],
            input=questions.encode(),
            env=os.environ | {"LOOKWHERE_CACHE": cache},
            check=True,
        )
        return perf_counter() - start


def rows(data: Path) -> list[tuple[str, str, float, float]]:
    """(work, the baseline's name, its seconds, our seconds)"""
    pipeline.fetch()
    hub.fetch(LinkSettings().vectors)
    dataset = read(data)
    texts = [question.text for question in dataset.usable()]
    names = [dataset.photos[question.photo].regions.names for question in dataset.usable()]
    questions = json.dumps([texts, names])
    work = f"Structure for {len(texts):,} questions, cold cache"
    return [(work, "spaCy's parse alone", seconds(PARSE, questions), seconds(STRUCTURE, questions))]


if __name__ == "__main__":
    for work, baseline, theirs, ours in rows(Path(sys.argv[1])):
        print(f"{work}: {ours:.1f} s; {baseline}: {theirs:.1f} s")
