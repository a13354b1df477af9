"""Fitting the rule's few weights to held-out questions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lookwhere.core.likelihood import likeliest
from lookwhere.data.folds import FOLDS, folds_by_family
from lookwhere.looking.candidates import Candidates, Features
from lookwhere.looking.rule import WEIGHED_KINDS, Rule, Rules, logit, weighed_kind
from lookwhere.networks.calibration import FEWEST

# How far each weight may stray from where it starts. Each kind's own may stray a share of that.
SPREAD = np.array(
    Features(
        model=0.4,
        close_up=0.3,
        close_up_subject=0.4,
        match=0.2,
        close_up_match=0.3,
        pixels=1.5,
        surroundings=1.5,
        read=1.0,
        labelled=1.0,
        label_share=1.0,
        last_value=1.0,
        several=1.0,
        number=0.4,
        tallest=1.0,
        counted=0.4,
        trusted_boxes=0.5,
        detected=0.5,
        yes=0.7,
        focus=0.4,
        unseen=1.5,
        rarity=0.3,
        probe=1.5,
        none=1.5,
    )
)
KIND_SHARE = 0.6
LINE_SPREAD = np.array([0.3, 0.5])  # of the slope and the shift that correct confidences


class LabelledCandidates(NamedTuple):
    candidates: Candidates
    credits: np.ndarray  # one for each of its answers
    photo: str


class LabelledQuestion(NamedTuple):
    candidates: Candidates
    presence: Candidates | None
    credits: dict[str, float]  # for each candidate, and for the answer if the thing is absent
    photo: str
    weight: float = 1.0  # in the fit of presence: at most 1

    @classmethod
    def of(
        cls,
        candidates: Candidates,
        presence: Candidates | None,
        credit: Callable[[str], float],
        photo: str,
    ) -> LabelledQuestion:
        answers = (*candidates.answers, candidates.if_absent)
        return cls(candidates, presence, {answer: credit(answer) for answer in answers}, photo)


def fit_rules(questions: Sequence[LabelledQuestion], start: Rules) -> Rules:
    """The likeliest weights, given a normal prior around those of `start`."""
    labelled: dict[str, list[LabelledCandidates]] = {name: [] for name, _ in start}
    for candidates, presence, credits, photo, weight in questions:
        absent = credits[candidates.if_absent] if presence else 0
        if presence:
            outcome = weight * np.array([absent, 1 - absent])
            labelled["presence"].append(LabelledCandidates(presence, outcome, photo))
        if absent < 1:
            earned = np.array([credits[answer] for answer in candidates.answers])
            form = "open" if candidates.is_open else "choices"
            labelled[form].append(LabelledCandidates(candidates, earned, photo))
    return Rules(
        open=fit_rule(labelled["open"], start.open),
        choices=fit_rule(labelled["choices"], start.choices),
        presence=_fit_weights(labelled["presence"], start.presence),
    )


def cross_validate(questions: Sequence[LabelledQuestion], start: Rules) -> list[tuple[str, float]]:
    """Each question's answer and confidence, by rules that were fitted without its photo."""
    folds = folds_by_family(question.photo for question in questions)
    rules = [
        fit_rules([question for question in questions if folds[question.photo] != fold], start)
        for fold in range(FOLDS)
    ]
    return [rules[folds[q.photo]].rank(q.candidates, q.presence)[0] for q in questions]


def fit_rule(labelled: Sequence[LabelledCandidates], start: Rule) -> Rule:
    """Confidence is corrected by how each question fares under weights fitted without its photo."""
    rule = _fit_weights(labelled, start)
    if len(labelled) < FEWEST:
        return rule
    folds = folds_by_family(case.photo for case in labelled)
    rules = [
        _fit_weights([case for case in labelled if folds[case.photo] != fold], start)
        for fold in range(FOLDS)
    ]
    shares = [rules[folds[case.photo]].shares(case.candidates) for case in labelled]
    earned = [float(case.credits[s.argmax()]) for case, s in zip(labelled, shares, strict=True)]

    # Right or wrong is a choice of two, in which "wrong" scores 0.
    pairs = [np.array([[logit(share.max()), 1], [0, 0]]) for share in shares]
    outcomes = [np.array([credit, 1 - credit]) for credit in earned]
    slope, shift = likeliest(pairs, outcomes, np.array([1.0, 0]), LINE_SPREAD).tolist()
    return Rule(weights=rule.weights, slope=slope, shift=shift, calibrated_on=len(labelled))


def _fit_weights(labelled: Sequence[LabelledCandidates], start: Rule) -> Rule:
    """A kind's weights change by a common amount and by its own, which few questions keep small."""
    features, targets = [], []
    for candidates, credits, _ in labelled:
        is_kind = [kind == weighed_kind(candidates.kind) for kind in WEIGHED_KINDS]
        features.append(np.kron([1, *is_kind], candidates.features))
        shares = credits / max(credits.sum(), 1)
        targets.append(np.append(shares, 1 - shares.sum())[: len(candidates.features)])
    prior = np.concatenate([Features(), *map(start.weights_for, WEIGHED_KINDS)], dtype=float)
    spread = np.concatenate([SPREAD, np.tile(KIND_SHARE * SPREAD, len(WEIGHED_KINDS))])
    common, *by_kind = likeliest(features, targets, prior, spread).reshape(-1, len(SPREAD))
    weights = [Features(*(common + own).round(4).tolist())._asdict() for own in by_kind]
    return Rule(weights=dict(zip(WEIGHED_KINDS, weights, strict=True)))
