"""The blend, on simulated models of known skill, and the search for answers, on a scripted one."""

from math import exp

import numpy as np
import pytest

from lookwhere.answering.blend import PRIOR, Ballot, Rule, kind_of
from lookwhere.answering.decoding import Search
from lookwhere.answering.metrics import calibration_error
from lookwhere.answering.prompts import Writer
from lookwhere.answering.trained import probabilities
from lookwhere.core import hub
from lookwhere.core.records import Query
from lookwhere.core.settings import VlmSettings
from lookwhere.training.blending import Marked, fit_rule

ANSWERS = list("bcdefg")
RANKS = {answer: rank for rank, answer in enumerate(ANSWERS)}


def simulated(count, focus_skill, pretrained_skill, seed, question="What is it?"):
    """The pretrained model is sure of itself, whatever its skill."""
    random, marked = np.random.default_rng(seed), []
    for number in range(count):
        right = np.eye(len(ANSWERS))[random.integers(len(ANSWERS))]
        noise = random.normal(size=(2, len(ANSWERS)))
        focus = probabilities(focus_skill * (focus_skill * right + noise[0]), 1)
        pretrained = np.log(probabilities(3 * (pretrained_skill * right + noise[1]), 1))
        views = (dict(zip(ANSWERS, view, strict=True)) for view in (focus, pretrained))
        marked.append(Marked(Ballot.of(Query(None, question), *views, RANKS), right, str(number)))
    return marked


def accuracy(marked, scores):
    return np.mean([one.credits[scores(one.ballot)[: len(ANSWERS)].argmax()] for one in marked])


@pytest.mark.parametrize(
    ("skills", "gain"), [((2, 0), -0.02), ((0.3, 3), -0.02), ((1.5, 1.5), 0.1)]
)
def test_a_blend_keeps_up_with_the_better_model_and_is_calibrated(skills, gain):
    rule, _ = fit_rule(simulated(200, *skills, seed=0))
    test = simulated(2000, *skills, seed=1)
    alone = max(accuracy(test, lambda ballot, at=at: ballot.features[:, at]) for at in (0, 1))
    assert accuracy(test, rule.confidences) >= alone + gain
    confidences = [rule.confidences(one.ballot) for one in test]
    earned = [one.credits[some.argmax()] for one, some in zip(test, confidences, strict=True)]
    assert calibration_error([some.max() for some in confidences], earned) < 0.07
    assert max(some.sum() for some in confidences) <= 1 + 1e-9


def test_each_kind_of_question_trusts_its_own_better_model():
    rule, _ = fit_rule(simulated(150, 2, 0, 0, "How many?") + simulated(150, 0.5, 3, 1))
    assert rule.trust_in_focus("count") > rule.trust_in_focus("other") + 0.2


def test_without_val_the_prior_stands_uncalibrated():
    assert fit_rule([]) == (Rule(), [])
    rule, _ = fit_rule(simulated(1, 1, 1, seed=0))
    assert rule.calibrated_on == 0 and rule.weights["other"][:2] == pytest.approx(
        PRIOR[:2], abs=0.6
    )


def test_an_unseen_answer_wins_where_the_pretrained_model_is_sure():
    focus, pretrained = {"b": 0.4, "okapi": 0.005}, {"b": -9.0, "okapi": -0.1}
    ballot = Ballot.of(Query(None, "What animal is it?"), focus, pretrained, RANKS)
    assert ballot.answers[Rule().confidences(ballot).argmax()] == "okapi"


def test_kinds_of_question():
    questions = ["Is it red?", "Is it red or blue?", "How many?", "What colour is it?", "?"]
    assert list(map(kind_of, questions)) == ["yes or no", "other", "count", "colour", "other"]


def test_the_search_adds_up_spellings_and_keeps_decimals():
    writer = Writer(hub.fetch(VlmSettings().model))
    replies = {" Two.": 0.3, " 2.<end_of_utterance>": 0.25, " 2.5<end_of_utterance>": 0.35}
    writer.tokenizer.encode_special_tokens = False
    script = {tuple(writer.ids(text)): share for text, share in (replies | {" Red.": 0.1}).items()}

    def following(said):
        shares = np.full(writer.tokenizer.get_vocab_size(), 1e-12)
        for tokens, share in script.items():
            if tokens[: len(said)] == said and len(tokens) > len(said):
                shares[tokens[len(said)]] += share
        return np.log(shares / shares.sum())

    search = Search(writer)
    while search.beam:
        search.advance([following(said) for _, said in search.beam])
    found = {answer: exp(score) for answer, score in search.answers().items() if score > -9}
    assert found == pytest.approx({"2": 0.55, "2.5": 0.35, "red": 0.1}, abs=1e-4)
