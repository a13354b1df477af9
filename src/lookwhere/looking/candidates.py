"""A question's candidates, and what each source says of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lookwhere.data.answers import normalise
from lookwhere.looking.looks import Look
from lookwhere.looking.observer import Observation, Presence
from lookwhere.looking.reading import numeric
from lookwhere.looking.things import count_probabilities
from lookwhere.structure.kinds import Kind
from lookwhere.vision.colours import named

# Added to probabilities, so that no source can forbid an answer.
MODEL_FLOOR, FOCUS_FLOOR, BOXES_FLOOR = 1e-4, 1e-6, 1e-3
DOUBT = 0.01  # below this, the looks do not differ in what they think of an answer
NOT_PRESENT = "not present"
MANY = 10  # past this, a larger count is no likelier
TYPICAL_SCORE = 0.05  # of a doubtful box


class Features(NamedTuple):
    """What is known of one candidate. A source that has nothing to say leaves 0."""

    model: float = 0  # the log of its mean probability over the looks
    close_up: float = 0  # how much likelier the close-up makes it than the whole photo does
    close_up_subject: float = 0  # the same again, if it shows the thing whose property is asked
    match: float = 0  # how far SigLIP puts this choice behind its best, on the whole photo
    close_up_match: float = 0  # or on the close-up
    pixels: float = 0  # how well its colour words fit the linked box
    surroundings: float = 0  # and what lies around it, which a box always takes in
    read: float = 0  # the photo's text says it
    labelled: float = 0  # in a row with the word that is asked for
    label_share: float = 0  # and with how few other words
    last_value: float = 0  # it is the last value that follows that word
    several: float = 0  # it runs several numbers of the text together
    tallest: float = 0  # it is the tallest line on the linked thing
    number: float = 0  # the log of a count: a model misses things more often than it invents them
    counted: float = 0  # the log-probability of this count, by the detector's boxes
    trusted_boxes: float = 0  # the same, by drawn boxes or a taught detector's
    detected: float = 0  # for "yes", how well the detector found the thing
    yes: float = 0
    focus: float = 0  # its log-probability by the trained network
    unseen: float = 0  # training never had this answer
    rarity: float = 0  # the log of its rank among training's answers
    probe: float = 0  # its likeness to the answer that the probe foretells
    none: float = 0  # marks one more row, which stands for every other answer


@dataclass(frozen=True)
class Learned:
    """What training adds for one question. The last three are by normalised answer."""

    probabilities: Mapping[str, float]  # by the network, for each candidate
    ranks: Mapping[str, int]
    likenesses: Mapping[str, float]


@dataclass(frozen=True)
class Candidates:
    kind: Kind
    answers: Sequence[str]
    features: np.ndarray  # (answers, Features), and a last row for "none" if the question is open

    @property
    def is_open(self) -> bool:
        return len(self.features) > len(self.answers)

    @property
    def if_absent(self) -> str:
        """The answer when the thing that is asked about is not there."""
        return "0" if self.kind == "count" else NOT_PRESENT

    @classmethod
    def of(cls, seen: Observation, learned: Learned | None = None) -> Candidates:
        answers = sorted(seen.answers)
        rows = [
            Features(
                **by_model,
                **_by_appearance(seen, answer),
                **_by_text(seen, answer),
                **_by_boxes(seen, normalise(answer)),
                **(_by_training(learned, answer) if learned else {}),
                yes=normalise(answer) == "yes",
            )
            for answer, by_model in zip(answers, _by_model(seen.looks, answers), strict=True)
        ]
        if seen.kind == "count" and seen.presence and "0" not in map(normalise, answers):
            # The model's probabilities, given that there are any.
            some = np.log(1 + MODEL_FLOOR - min(np.exp(seen.first.log_probabilities(["0"])[0]), 1))
            rows = [row._replace(model=min(row.model - some, 0)) for row in rows]
        if seen.scene.subject_links:
            rows = [row._replace(close_up_subject=row.close_up) for row in rows]
        if not seen.scene.query.choices:
            rows.append(Features(none=1))
        return cls(seen.kind, answers, np.array(rows, float))

    @classmethod
    def of_presence(cls, presence: Presence, kind: Kind) -> Candidates:
        """Whether the thing is there: "no" or "yes". A count takes it less for granted."""
        whole, *closer = (_log_odds_of_yes(look) for look in presence.looks)
        yes = Features(
            model=whole,
            close_up=closer[0] if closer else whole,
            detected=_detected(presence.score),
            yes=1,
        )
        rows = [Features(), yes]
        return cls(
            "count" if kind == "count" else "existence", ("no", "yes"), np.array(rows, float)
        )


def _log_odds_of_yes(look: Look) -> float:
    no, yes = np.exp(look.log_probabilities(("no", "yes"))) + BOXES_FLOOR
    return float(np.log(yes / no))


def _by_model(looks: Sequence[Look], answers: Sequence[str]) -> list[dict[str, float]]:
    probabilities = np.exp([look.log_probabilities(answers) for look in looks])
    mean = np.log(probabilities.mean(0) + MODEL_FLOOR)
    closer = np.log((probabilities[-1] + DOUBT) / (probabilities[0] + DOUBT)) / 2
    return [{"model": m, "close_up": c} for m, c in zip(mean, closer, strict=True)]


def _by_appearance(seen: Observation, answer: str) -> dict[str, float]:
    features = {"close_up_match" if seen.described else "match": seen.matches.get(answer, 0.0)}
    if seen.colours is not None:
        features["pixels"], features["surroundings"] = seen.colours @ named([answer])[0]
    return features


def _by_text(seen: Observation, answer: str) -> dict[str, float]:
    text = seen.text
    if not (text and seen.first.reads and text.rows_with(answer)):
        return {}
    tallest = normalise(answer).replace(" ", "") == normalise(text.tallest).replace(" ", "")
    share = text.label_share(answer)
    return {
        "read": 1,
        "labelled": share > 0,
        "label_share": share,
        "last_value": text.is_last_value(answer),
        "several": len(numeric(answer)) > 1,
        "tallest": tallest,
    }


def _by_boxes(seen: Observation, answer: str) -> dict[str, float]:
    if seen.instances is None:
        return {}
    chances, trusted = count_probabilities(seen.instances), seen.instances.trusted
    if seen.kind == "count":
        number = int(answer) if answer.isdecimal() else None
        chance = chances[number] if number is not None and number < len(chances) else 0
    elif trusted:
        chance = {"no": chances[0], "yes": 1 - chances[0]}.get(answer, 0)
    else:
        best = max(seen.instances.regions.scores, default=0) or 0  # type: ignore[type-var]
        return {"detected": _detected(best)} if answer == "yes" else {}
    relative = np.log(chance + BOXES_FLOOR) - np.log(chances.max() + BOXES_FLOOR)
    if trusted:
        return {"trusted_boxes": relative}
    return {"counted": relative, "number": np.log(min(number or 1, MANY))}


def _by_training(learned: Learned, answer: str) -> dict[str, float]:
    spelling, ranks = normalise(answer), learned.ranks
    return {
        "focus": np.log(learned.probabilities[answer] + FOCUS_FLOOR),
        "unseen": spelling not in ranks,
        "rarity": np.log1p(ranks.get(spelling, len(ranks))),
        "probe": learned.likenesses.get(spelling, 0),
    }


def _detected(score: float) -> float:
    return float(np.log((score + 0.003) / TYPICAL_SCORE))
