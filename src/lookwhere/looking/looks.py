"""A look: one request to an engine, and how likely it makes each answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import inf, log

import numpy as np

from lookwhere.answering.answer import TOP
from lookwhere.data.answers import normalise
from lookwhere.engines.cached import CachedEngine
from lookwhere.engines.protocol import Request
from lookwhere.looking.prompts import Prompt
from lookwhere.looking.reading import without_unit

STATED = log(0.8)  # stands for the log-probability of a reply that came without one
UNSAID = log(0.002)  # and of an answer that the engine neither gave nor scored


@dataclass
class Look:
    prompt: Prompt
    request: Request
    scores: dict[str, float] = field(default_factory=dict)  # log-probabilities, by answer
    measured: bool = True  # the engine gave log-probabilities
    reads: bool = False  # the photo's text bears on the question

    def key(self, answer: str) -> str:
        """Spellings of an open answer count together. Choices are distinct as they stand."""
        if self.prompt.choices:
            return answer
        return normalise(without_unit(answer) if self.reads else answer)

    def log_probabilities(self, answers: Sequence[str]) -> np.ndarray:
        """Choices share all the probability among themselves."""
        known = {self.key(answer): score for answer, score in self.scores.items()}
        scores = np.array([known.get(self.key(answer), UNSAID) for answer in answers])
        return scores - np.logaddexp.reduce(np.sort(scores)) if self.prompt.choices else scores

    @property
    def certainty(self) -> float:
        """The best answer's probability."""
        return float(np.exp(self.log_probabilities(list(self.scores)).max(initial=-inf)))


def take(engine: CachedEngine, looks: Sequence[Look]) -> None:
    """Give each look the engine's own answers, or its scores for those that the question allows."""
    closed = [look for look in looks if engine.scores and look.prompt.closed_answers]
    score(engine, [(look, look.prompt.closed_answers) for look in closed])
    opened = [look for look in looks if not (engine.scores and look.prompt.closed_answers)]
    for top, long in ((TOP, False), (1, True)):
        batch = [look for look in opened if (look.prompt.kind == "description") == long]
        generated = engine.generate([_with_all_choices(look) for look in batch], top)
        for look, replies in zip(batch, generated, strict=True):
            spellings: dict[str, str] = {}
            for reply in replies:
                look.measured = reply.log_probability is not None
                if answer := look.prompt.answer(reply):
                    answer = spellings.setdefault(look.key(answer), answer)
                    value = STATED if reply.log_probability is None else reply.log_probability
                    look.scores[answer] = float(np.logaddexp(look.scores.get(answer, -inf), value))
            look.scores = dict(sorted(look.scores.items(), key=lambda item: -item[1])[:TOP])


def score(engine: CachedEngine, wanted: Iterable[tuple[Look, Iterable[str]]]) -> None:
    """Add these answers to each look that lacks them, if the engine can score."""
    jobs = []
    for look, answers in wanted:
        known = set(map(look.key, look.scores))
        new = {look.key(answer): answer for answer in answers if look.key(answer) not in known}
        jobs += [(look, a, reply) for a in new.values() for reply in look.prompt.replies(a)]
    values = engine.score([(look.request, reply) for look, _, reply in jobs])
    for (look, answer, _), value in zip(jobs, values or (), strict=False):
        look.scores[answer] = float(np.logaddexp(look.scores.get(answer, -inf), value))


def _with_all_choices(look: Look) -> Request:
    """An engine that cannot score must be told even those choices that are too many for letters."""
    if not look.prompt.choices or look.prompt.letters:
        return look.request
    listed = "\n".join(sorted(look.prompt.choices))
    return replace(look.request, text=f"{look.request.text} Say exactly one of these:\n{listed}")
