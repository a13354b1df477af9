"""The one rule that weighs a question's candidates, and gives each a confidence."""

from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, NonNegativeInt

from lookwhere.core.settings import Section, VlmSettings
from lookwhere.engines.smolvlm.engine import is_checkpoint
from lookwhere.looking.candidates import Candidates, Features
from lookwhere.networks.trained import probabilities
from lookwhere.structure.kinds import Kind

SHIPPED = Path(__file__).with_name("rules.json")
# The kinds of question that have weights of their own. Any other has those of "other".
WEIGHED_KINDS: tuple[Kind, ...] = ("yes or no", "existence", "count", "colour", "other")
# The features that make up for one model's leanings, and for its poor eye for colour.
CORRECTIONS = ("close_up", "close_up_subject", "pixels", "surroundings", "number", "yes")


def _complete(weights: dict[Kind, dict[str, float]]) -> dict[Kind, dict[str, float]]:
    if set(weights) != set(WEIGHED_KINDS):
        raise ValueError(f"the kinds should be {WEIGHED_KINDS}")
    if any(set(by_name) - set(Features._fields) for by_name in weights.values()):
        raise ValueError(f"the features should be among {Features._fields}")
    return weights


def weighed_kind(kind: Kind) -> Kind:
    return kind if kind in WEIGHED_KINDS else "other"


class Rule(Section):
    """A weight for each feature, by kind of question, and a line that corrects confidences."""

    weights: Annotated[dict[Kind, dict[str, float]], AfterValidator(_complete)]
    slope: float = 1.0
    shift: float = 0.0
    calibrated_on: NonNegativeInt = 0  # questions

    def weights_for(self, kind: Kind) -> Features:
        return Features(**self.weights[weighed_kind(kind)])

    def shares(self, candidates: Candidates) -> np.ndarray:
        scores = candidates.features @ np.array(self.weights_for(candidates.kind))
        return probabilities(scores, 1.0)[: len(candidates.answers)]

    def confidences(self, candidates: Candidates) -> np.ndarray:
        """The best answer's is corrected, and the others share what it leaves."""
        shares = self.shares(candidates)
        best, before = shares.argmax(), min(shares.max(), 1 - 1e-6)
        after = 1 / (1 + np.exp(-self.slope * logit(before) - self.shift))
        confidences = np.minimum(shares * (1 - after) / (1 - before), after * (1 - 1e-9))
        confidences[best] = after
        return confidences

    def trust_in_focus(self, kind: Kind) -> float:
        """From 0 to 1."""
        weights = self.weights_for(kind)
        focus, model = max(weights.focus, 1e-6), max(weights.model, 1e-6)
        return focus / (focus + model)


class Rules(Section):
    open: Rule
    choices: Rule
    presence: Rule  # of whether a thing that is taken for granted is there

    def rule_for(self, candidates: Candidates) -> Rule:
        return self.open if candidates.is_open else self.choices

    def with_weights(self, changes: dict[str, float]) -> Rules:
        """With these weights for every kind's candidates, and so no longer calibrated."""
        open_rule, choices = (
            Rule(weights={kind: old | changes for kind, old in rule.weights.items()})
            for rule in (self.open, self.choices)
        )
        return Rules(open=open_rule, choices=choices, presence=self.presence)

    def rank(self, candidates: Candidates, presence: Candidates | None) -> list[tuple[str, float]]:
        """The answers with their confidences, best first.

        A thing is called absent only if that is likelier than not, however doubtful the rest are.
        """
        absence = float(self.presence.shares(presence)[0]) if presence else 0.0
        values = (1 - absence) * self.rule_for(candidates).confidences(candidates)
        confidences = dict(zip(candidates.answers, values.tolist(), strict=True))
        if absence > 0.5 or candidates.if_absent in confidences:
            confidences[candidates.if_absent] = confidences.get(candidates.if_absent, 0) + absence
        return sorted(confidences.items(), key=lambda item: -item[1])


@cache
def shipped_rules() -> Rules:
    """Fitted with the default model by `benchmarks/accuracy.py`."""
    return Rules.model_validate_json(SHIPPED.read_bytes())


def rules_for(vlm: VlmSettings) -> Rules:
    """For an untrained model. Another than SmolVLM is not corrected for SmolVLM's faults."""
    rules = shipped_rules()
    if not vlm.endpoint and is_checkpoint(vlm.model):
        return rules
    return rules.with_weights(dict.fromkeys(CORRECTIONS, 0.0))


def logit(share: float) -> float:
    share = min(max(share, 1e-6), 1 - 1e-6)
    return float(np.log(share / (1 - share)))
