"""A trained model beside the untrained one, on answers that training did not see."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from lookwhere.answering.answer import Answerer
from lookwhere.core.records import Dataset, Question
from lookwhere.evaluation.metrics import credit, percent

WANTED = 0.95  # the accuracy of the answers that are accepted unseen
ROUGH = 100  # compared answers, below which the summary says how far off an accuracy can be
MOSTLY = 0.8
NAME_WIDTH = 40
BIASED = (
    "Its labels are mostly the model's mistakes, so neither figure holds for other photos, where "
    "training may do harm. Check some whole rows too, also where the model was right."
)


class Outcome(NamedTuple):
    confidence: float
    credit: float

    @classmethod
    def of(cls, answer: str, confidence: float, question: Question) -> Outcome:
        return cls(confidence, credit(answer, question))


Pair = tuple[Outcome | None, Outcome]  # the untrained model's, if it was asked, and the trained's


def outcomes_of(
    model: Answerer, dataset: Dataset, questions: Sequence[Question]
) -> dict[Question, Outcome]:
    answers = model.answer([dataset.query(question) for question in questions]) if questions else []
    return {q: Outcome.of(*answer.top[0], q) for q, answer in zip(questions, answers, strict=True)}


class Acceptance(NamedTuple):
    threshold: float  # the least confidence of an accepted answer
    share: float  # of the held-out answers, in percent
    accuracy: float  # of those, in percent


def acceptance(outcomes: Sequence[Outcome]) -> Acceptance | None:
    """The most that can be accepted unseen, or None if the outcomes vouch for nothing.

    The lowest threshold at which these very answers reach 95% would owe that to luck, and fall
    short on new photos. So they must reach it by a standard error.
    """
    confidences, credits = np.reshape(outcomes, (-1, 2)).T
    for threshold in np.arange(1, 100) / 100:
        accepted = credits[confidences >= threshold].tolist()
        if accepted and np.mean(accepted) >= WANTED + sqrt(WANTED * (1 - WANTED) / len(accepted)):
            share = round(100 * len(accepted) / len(credits), 2)
            return Acceptance(float(threshold), share, percent(accepted))
    return None


@dataclass(frozen=True)
class Comparison:
    """Of one repeated question, or one type of question."""

    name: str
    labels: int
    answers: Sequence[Pair]
    biased: bool = False  # the labels are no fair sample: they are mostly a model's mistakes
    kept_untrained: str = ""  # why the saved model answers these as the untrained one does

    @classmethod
    def of(cls, name: str, labels: Sequence[Question], answers: Sequence[Pair]) -> Comparison:
        changed = sum(question.origin == "changed" for question in labels)
        return cls(name, len(labels), answers, biased=changed > MOSTLY * len(labels))

    @property
    def compared(self) -> int:
        return sum(before is not None for before, _ in self.answers)

    @property
    def untrained(self) -> float | None:
        return _accuracy([before for before, _ in self.answers if before])

    @property
    def trained(self) -> float | None:
        """On the same answers as `untrained`."""
        return _accuracy([after for before, after in self.answers if before])

    @property
    def saved(self) -> list[Pair]:
        """The answers, with those of the model that was saved in the trained one's place."""
        if self.kept_untrained:
            return [(before, before) for before, _ in self.answers if before]
        return list(self.answers)

    @property
    def acceptance(self) -> Acceptance | None:
        return None if self.biased else acceptance([after for _, after in self.saved])


@dataclass(frozen=True)
class Summary:
    rows: Sequence[Comparison]

    @property
    def overall(self) -> Comparison:
        """Of the model as it was saved."""
        answers = [pair for row in self.rows for pair in row.saved]
        fair = sum(len(row.saved) for row in self.rows if not row.biased)
        biased = fair < MOSTLY * len(answers)
        return Comparison("All", sum(row.labels for row in self.rows), answers, biased)

    @property
    def accuracy(self) -> float | None:
        """Of all held-out answers, whether or not the untrained model gave one too."""
        return _accuracy([after for _, after in self.overall.answers])

    def __str__(self) -> str:
        rows = [*self.rows, self.overall] if len(self.rows) > 1 else self.rows
        table = [["On held-out photos", "Labels", "Compared", "Untrained", "Trained", "Accept"]]
        table += map(_cells, rows)
        width = max(len(name) for name, *_ in table)
        lines = [name.ljust(width) + "".join(c.rjust(11) for c in cells) for name, *cells in table]
        for row in self.rows:
            if row.kept_untrained:
                lines.append(f"{_short(row)}: left to the untrained model: {row.kept_untrained}.")
            if row.biased:
                lines.append(f"{_short(row)}: {BIASED}")
        return "\n".join([*lines, *self._verdicts()])

    def _verdicts(self) -> list[str]:
        overall, lines = self.overall, []
        if not overall.answers:
            return ["Too few photos are labelled to measure either model. Label more."]
        if overall.trained is None or overall.untrained is None:
            lines.append(
                "The untrained model was not tried, as vlm.trial is 0. The trained one got "
                f"{self.accuracy:.1f}% of {len(overall.answers):,} held-out answers right."
            )
        elif overall.trained < overall.untrained:
            lines.append("Training did worse than the untrained model. Label more, or use that.")
        compared = [row.compared for row in self.rows if row.compared]
        if (fewest := min(compared, default=len(overall.answers))) < ROUGH:
            lines.append(f"An accuracy on {fewest} can be off by {100 / sqrt(fewest):.0f} points.")
        if found := overall.acceptance:
            lines.append(
                f"At {WANTED:.0%} accuracy, {found.share:.0f}% of answers can be accepted unseen: "
                f"those with a confidence of {found.threshold:.2f} or more. Of such held-out "
                f"answers, {found.accuracy:.1f}% were right."
            )
        else:
            lines.append(
                f"At {WANTED:.0%} accuracy, 0% of answers can be accepted unseen: the held-out "
                "ones do not yet show that any confidence is enough."
            )
        return lines


def count_of_labels(questions: Sequence[Question]) -> str:
    """A sentence on how many labels there are, and on where they came from."""
    origins, photos = Counter(q.origin for q in questions), len({q.photo for q in questions})
    total = f"Learned from {len(questions):,} labels on {photos:,} photos"
    if origins[""]:
        return f"{total}."
    person = f"{origins['checked']:,} checked, {origins['changed']:,} changed in unchecked rows"
    if origins["guessed"]:
        return f"{total}: {person}, and {origins['guessed']:,} that are still the model's own."
    return f"{total}: {person}. The model's other guesses were not used."


def _cells(row: Comparison) -> list[str]:
    accuracies = [
        "-" if share is None else f"{share:.1f}%" for share in (row.untrained, row.trained)
    ]
    accepted = f"{found.share:.0f}%" if (found := row.acceptance) else "0%"
    return [_short(row), f"{row.labels:,}", f"{row.compared:,}", *accuracies, accepted]


def _short(row: Comparison) -> str:
    return shorten(row.name, NAME_WIDTH, placeholder="…")


def _accuracy(outcomes: Sequence[Outcome]) -> float | None:
    return percent([outcome.credit for outcome in outcomes]) if outcomes else None
