import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lookwhere.answering.answer import Answer, Answerer, Candidate
from lookwhere.core.records import Dataset, Photo, Question, Regions
from lookwhere.core.structure import Link, Parse, Structure
from lookwhere.evaluation.evaluation import evaluate
from lookwhere.evaluation.held_out import Comparison, Outcome, Summary
from lookwhere.scenes.scene import Scene

BOXES = {
    "bus": (0, 0, 40, 40),
    "coach": (2, 2, 40, 40),  # the bus again
    "wheel": (5, 30, 8, 8),  # a part of it
    "tree": (60, 60, 30, 30),
}
REGIONS = Regions(tuple(BOXES), np.array(list(BOXES.values()), np.float32))
PHOTO = Photo("a.png", None, 100, 100, "a", REGIONS)


class Scripted(Answerer):
    """A question's text is its three answers: given all, given the bus, and given the tree."""

    def __init__(self, linked=(1,), found=PHOTO):
        self.linked, self.found, self.hidden = linked, found, []

    def answer(self, queries):
        self.hidden.append({query.hidden for query in queries})
        return [self.one(query) for query in queries]

    def one(self, query):
        said = query.text.split()[0 if not query.hidden else 2 if 1 in query.hidden else 1]
        links = tuple(Link(0, region, 1.0, "string") for region in self.linked)
        structure = Structure(Parse(("bus",), (2,), (), (), None), links, ())
        names = self.found.regions.names
        scene = Scene(query, self.found, range(len(names) + 1), names, structure)
        return Answer((Candidate(said, 0.8),), True, scene, np.ones(len(names) + 1), ())

    def attention(self, query):
        raise NotImplementedError


def asked(text, answer="red", **fields):
    return replace(Question("", "a.png", text, answer, type="colour", split="test"), **fields)


def summary(model, questions, grounding=True):
    questions = [replace(question, id=str(n)) for n, question in enumerate(questions)]
    dataset = Dataset(Path(), "lookwhere", {"a.png": PHOTO}, questions)
    result = evaluate(model, dataset, dataset.split("test"), grounding=grounding)
    return json.loads(json.dumps(result.summary))


def test_an_answer_is_grounded_if_the_relevant_regions_keep_it_and_the_others_change_it():
    scripts = ["red red blue", "red red blue", "blue blue red", "red red red", "blue red red"]
    assert summary(Scripted(), map(asked, scripts))["grounding"] == {
        "grounded": 60,
        "grounded_correct": 40,
        "grounded_wrong": 20,
        "ungrounded_correct": 20,
        "ungrounded_wrong": 20,
        "questions": 5,
        "relevant_from": "links",
    }


def test_the_whole_photo_and_overlapping_boxes_are_hidden_in_both_passes():
    summary(model := Scripted(), [asked("red red blue")])
    assert model.hidden[1:] == [{frozenset({0, 3, 4})}, {frozenset({0, 1, 2, 3})}]


def test_the_datas_regions_come_before_the_links():
    model = Scripted(linked=(4,))
    questions = [asked("red red blue", relevant=(1,)), asked("red red blue")]
    assert summary(model, questions[:1])["grounding"]["grounded"] == 100
    assert summary(model, questions)["grounding"]["relevant_from"] == "data and links"


def test_the_datas_regions_are_found_among_a_detectors_by_their_boxes():
    found = Regions(REGIONS.names[1:4:2], REGIONS.boxes[1:4:2])
    model = Scripted(linked=(), found=replace(PHOTO, regions=found))
    summary(model, [asked("red red blue", relevant=(4,))])
    assert model.hidden[1:] == [{frozenset({0, 1})}, {frozenset({0, 2})}]


@pytest.mark.parametrize("linked", [(), (1, 4)])
def test_grounding_needs_both_relevant_and_other_regions(linked):
    assert summary(Scripted(linked), [asked("red red blue")])["grounding"] is None


def test_a_model_that_gives_the_commonest_answer_fails_on_the_rare_ones():
    questions = [asked("red", answer) for answer in ["red"] * 6 + ["blue", "pink"]]
    questions += [asked("yes", answer, type="yes-no") for answer in ("yes", "no")]
    training = [replace(question, split="train") for question in questions]
    result = summary(Scripted(), questions + training, grounding=False)
    assert (result["accuracy"], result["baseline"]) == (70, 60)
    assert result["baseline_by_type"] == {"colour": 75, "yes-no": 50}
    assert (result["rare"]["accuracy"], result["rare"]["questions"]) == (0, 2)
    assert result["calibration_error"] == pytest.approx(0.1)


def test_a_lost_photo_counts_as_wrong():
    result = summary(Scripted(), [asked("red red blue"), asked("red", photo="lost.png")])
    assert (result["accuracy"], result["grounding"]["questions"]) == (50, 1)
    assert (result["baseline"], result["baseline_by_type"], result["rare"]) == (None, {}, None)


def test_a_summary_without_a_trial_gives_the_trained_models_figures():
    answers = [(None, Outcome(0.9, 1))] * 20 + [(None, Outcome(0.3, 0))] * 5
    said = str(Summary([Comparison("How many beads are there?", 60, answers)]))
    assert "vlm.trial is 0" in said and "80.0% of 25 held-out" in said
    assert "80% of answers can be accepted" in said and "Too few" not in said
    assert "Too few" in str(Summary([Comparison("How many beads are there?", 2, [])]))
