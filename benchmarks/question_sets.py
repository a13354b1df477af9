"""The questions that the pretrained path is measured on, from the sample data folders."""

import csv
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lookwhere.core.cache import digest
from lookwhere.core.records import Query, Question, Regions
from lookwhere.data.answers import normalise
from lookwhere.data.read import read

NAMES = ("gqa-color", "counts", "absent", "none", "signs", "receipts", "ego", "gqa", "coco-vqa")
NAMES += ("visual7w",)
# Two sets are made from the things that `counts` says are not in a photo.
ABOUT_ABSENT = {
    "absent": ("What colour is the {thing}?", "not present"),
    "none": ("How many {things} are there?", "0"),
}
PLURALS = {"person": "people", "knife": "knives", "mouse": "mice", "sheep": "sheep"}
SAMPLED = {"gqa": 20, "coco-vqa": 30, "visual7w": 30}  # photos
FOR_FITTING = {"gqa-color": 100, "visual7w": 40}  # photos of `train`
UNITS = re.compile(r"\b(rm|myr|km/?h|kmph|kph|mph)(?![a-z])|[$€£]")


class Case(NamedTuple):
    set: str
    question: Question
    query: Query  # with no boxes

    @property
    def key(self) -> str:
        return f"{self.set}/{self.question.id}"

    def is_right(self, answer: str) -> bool:
        """Exact match after normalising. In what is read, a unit or a currency is let pass."""
        if self.set in ("signs", "receipts"):
            answer = UNITS.sub("", answer.lower()).strip()
        return normalise(answer) == normalise(self.question.answer or "")


def cases(data: Path, name: str, training: bool = False) -> list[Case]:
    """The set's `val` and `test` questions or, for fitting alone, a sample of its `train`.

    A photo's questions come together.
    """
    dataset = read(data / ("counts" if name in ABOUT_ABSENT else name))
    questions = dataset.usable()
    if name == "gqa":  # it has no splits, and shares its photos with gqa-color
        with (data / "gqa-color" / "questions.csv").open() as file:
            splits = {Path(row["image"]).stem: row["split"] for row in csv.DictReader(file)}
        questions = [replace(q, split=splits.get(Path(q.photo).stem, "train")) for q in questions]
    if name in ABOUT_ABSENT:
        denied = [q for q in questions if q.type == "present" and q.answer == "no"]
        questions = [_about_absent(question, *ABOUT_ABSENT[name]) for question in denied]
    questions = [question for question in questions if (question.split == "train") == training]
    most = FOR_FITTING.get(name, 0) if training else SAMPLED.get(name)
    photos = sorted({question.photo for question in questions}, key=digest)[:most]
    bare = {photo: replace(dataset.photos[photo], regions=Regions()) for photo in photos}
    return [
        Case(name, question, Query(bare[photo], question.text, question.choices))
        for photo in photos
        for question in questions
        if question.photo == photo
    ]


def _about_absent(question: Question, template: str, answer: str) -> Question:
    thing = re.sub(r"^(Is|Are) there (an?|any) | in the photo\?$", "", question.text)
    things = PLURALS.get(thing, thing + ("es" if thing.endswith(("ss", "us", "ch", "sh")) else "s"))
    return replace(question, text=template.format(thing=thing, things=things), answer=answer)
