"""The rule, on simulated sources of known skill, and the probe."""

import numpy as np
import pytest

from lookwhere.core.settings import MINILM, VlmSettings
from lookwhere.evaluation.metrics import calibration_error
from lookwhere.looking.candidates import Candidates, Features
from lookwhere.looking.fitting import LabelledCandidates, fit_rule
from lookwhere.looking.probe import RIDGE, Probe
from lookwhere.looking.rule import WEIGHED_KINDS, Rule, rules_for
from lookwhere.networks.trained import probabilities
from lookwhere.structure.vectors import embed

ANSWERS = list("bcdefg")
START = Rule(weights={kind: {"focus": 0.5, "model": 0.8, "none": -2} for kind in WEIGHED_KINDS})
SOURCES = [Features._fields.index(name) for name in ("focus", "model")]


def simulated(count, focus_skill, model_skill, seed, kind="other"):
    """The pretrained model is sure of itself, whatever its skill."""
    random, labelled = np.random.default_rng(seed), []
    for number in range(count):
        right = np.eye(len(ANSWERS))[random.integers(len(ANSWERS))]
        noise = random.normal(size=(2, len(ANSWERS)))
        focus = np.log(probabilities(focus_skill * (focus_skill * right + noise[0]), 1) + 1e-6)
        model = np.log(probabilities(3 * (model_skill * right + noise[1]), 1) + 1e-4)
        rows = [Features(focus=f, model=m) for f, m in zip(focus, model, strict=True)]
        candidates = Candidates(kind, ANSWERS, np.array([*rows, Features(none=1)]))
        labelled.append(LabelledCandidates(candidates, right, str(number)))
    return labelled


def accuracy(labelled, scores):
    return np.mean([c.credits[scores(c.candidates)[: len(ANSWERS)].argmax()] for c in labelled])


@pytest.mark.parametrize(
    ("skills", "gain"), [((2, 0), -0.02), ((0.3, 3), -0.02), ((1.5, 1.5), 0.1)]
)
def test_the_rule_keeps_up_with_the_better_source_and_is_calibrated(skills, gain):
    rule = fit_rule(simulated(200, *skills, seed=0), START)
    test = simulated(2000, *skills, seed=1)
    alone = max(accuracy(test, lambda case, at=at: case.features[:, at]) for at in SOURCES)
    assert accuracy(test, rule.confidences) >= alone + gain
    confidences = [rule.confidences(case.candidates) for case in test]
    earned = [case.credits[row.argmax()] for case, row in zip(test, confidences, strict=True)]
    assert calibration_error([row.max() for row in confidences], earned) < 0.07
    assert max(row.sum() for row in confidences) <= 1 + 1e-9


def test_each_kind_of_question_trusts_its_own_better_source():
    rule = fit_rule(simulated(150, 2, 0, 0, "count") + simulated(150, 0.5, 3, 1), START)
    assert rule.trust_in_focus("count") > rule.trust_in_focus("other") + 0.2


def test_without_questions_the_starting_weights_stand_uncalibrated():
    rule = fit_rule([], START)
    assert rule.calibrated_on == 0 and rule.weights_for("place") == START.weights_for("other")


def test_the_probe_is_ridge_regression_within_each_kind_and_reads_answers_from_states():
    random, names = np.random.default_rng(0), np.array(["red", "blue", "2", "3"])
    labels = np.concatenate([random.integers(2, size=300), 2 + random.integers(2, size=300)])
    states = (random.normal(size=(600, 5)) + 4 * (labels[:, None] % 2)) * [1, 10, 0.5, 3, 1] + 7
    probe = Probe.fit(states, ["colour"] * 300 + ["count"] * 300, names[labels].tolist())

    vectors = embed(names.tolist(), MINILM)
    targets = vectors - vectors.mean(0)
    targets /= np.linalg.norm(targets, axis=1, keepdims=True)
    rows = np.hstack([states / states.std(0), np.ones((600, 1))])[300:]
    padded = np.vstack([rows, RIDGE**0.5 * np.eye(5, 6)]), np.eye(305, 300) @ targets[labels[300:]]
    expected = rows @ np.linalg.lstsq(*padded)[0] @ targets.T
    found = np.stack([probe.likeness(state, "count", list(names)) for state in states[300:]])
    assert found == pytest.approx(expected, abs=2e-3)
    assert (found.argmax(1) == labels[300:]).mean() > 0.95
    assert not probe.likeness(states[0], "other", list(names)).any()


def test_another_model_is_not_corrected_for_the_default_ones_faults():
    rows = [Features(model=np.log(0.5)), Features(model=np.log(0.3), pixels=0.8), Features(none=1)]
    candidates = Candidates("colour", ("white", "gray"), np.array(rows, float))
    models = {"gray": VlmSettings(), "white": VlmSettings(model="Salesforce/blip-vqa-base")}
    for expected, vlm in models.items():
        assert rules_for(vlm).rank(candidates, None)[0][0] == expected
