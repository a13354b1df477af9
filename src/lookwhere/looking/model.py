"""Answering with a pretrained model, which is shown where the question points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import exp

import numpy as np

from lookwhere.answering.answer import TOP, Answer, Answerer, AttentionMaps, Candidate
from lookwhere.attention.sites import SUMMARY, Site
from lookwhere.core import hub
from lookwhere.core.chunks import chunks
from lookwhere.core.console import progress
from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import WHOLE_PHOTO, Query
from lookwhere.core.settings import Settings, VlmSettings
from lookwhere.engines.cached import CachedEngine, Heatmap
from lookwhere.engines.choose import choose_engine
from lookwhere.engines.general.adapter import Adapter
from lookwhere.looking import compound, counting
from lookwhere.looking.candidates import Candidates
from lookwhere.looking.evidence import grounds_of
from lookwhere.looking.learned import FocusScores, Training
from lookwhere.looking.observer import Observation, Observer
from lookwhere.looking.rule import Rule, Rules, rules_for
from lookwhere.looking.views import by_region
from lookwhere.scenes.maker import SceneMaker

CHUNK = 32  # questions whose scenes are made together, while the detector remembers their photos


@dataclass(frozen=True)
class Judged:
    """One question, with all that the rule needs and all that the answer shows."""

    seen: Observation
    candidates: Candidates
    presence: Candidates | None
    focus: FocusScores | None
    heatmaps: list[Heatmap | None]


class PretrainedModel(Answerer):
    """Cheap to make: weights are loaded only when the cache lacks something.

    With `training`, it is a trained `vlm` model, and `rules` are those that training fitted.
    """

    def __init__(
        self,
        settings: Settings,
        scenes: SceneMaker | None = None,
        adapter: Adapter | None = None,
        training: Training | None = None,
        rules: Rules | None = None,
    ) -> None:
        self.settings, self.scenes = settings, scenes or SceneMaker(settings)
        self.adapter, self.training = adapter, training
        self.rules = rules or rules_for(settings.vlm)
        self.engine = CachedEngine(choose_engine(settings, adapter))
        self.observer = Observer(self.scenes, self.engine)

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        # A trained model has learned its questions as they were written.
        parts = [[query] if self.training else compound.split(query) for query in queries]
        asked = [part for split in parts for part in split]
        decided = dict(counting.answers(self.scenes, asked))
        if rows := [row for row in range(len(asked)) if row not in decided]:
            judged = self.judge([asked[row] for row in rows])
            decided |= {rows[at]: self._decide(case) for at, case in judged}
        answers = (decided[row] for row in range(len(decided)))
        return [
            compound.join(query, [next(answers) for _ in split])
            for query, split in zip(queries, parts, strict=True)
        ]

    def judge(self, queries: Sequence[Query]) -> Iterator[tuple[int, Judged]]:
        """Each query's row and candidates. A photo's questions go together, to share its work."""
        order = sorted(range(len(queries)), key=lambda row: queries[row].photo.digest)
        with progress("Asking the pretrained model", len(queries), "questions") as advance:
            for rows in chunks(order, max(CHUNK, self.engine.batch_size)):
                chunk = [queries[row] for row in rows]
                scenes = self.scenes.make(chunk)
                focus = self.training.scores(chunk) if self.training else [None] * len(chunk)
                for batch in chunks(range(len(rows)), self.engine.batch_size):
                    offered = [scores.offered if (scores := focus[at]) else () for at in batch]
                    observed = self.observer.observe([scenes[at] for at in batch], offered)
                    heatmaps = self._heatmaps(observed)
                    for at, seen, maps in zip(batch, observed, heatmaps, strict=True):
                        yield rows[at], self._judged(seen, focus[at], maps)
                    advance(len(batch))

    def _decide(self, judged: Judged) -> Answer:
        seen = judged.seen
        rules = self.rules if judged.focus else rules_for(self.settings.vlm)
        rule = rules.rule_for(judged.candidates)
        ranked = (_at_length(seen) or rules.rank(judged.candidates, judged.presence))[:TOP]
        best = ranked[0][0]
        grounds = grounds_of(seen, best, absent=best == judged.candidates.if_absent)
        weights = grounds.weights(judged.heatmaps)
        if judged.focus:
            trust = rule.trust_in_focus(seen.kind)
            by_number = dict(zip(seen.scene.kept, judged.focus.weights, strict=True))
            pooled = np.array([by_number.get(number, 0) for number in grounds.scene.kept])
            weights = (1 - trust) * weights + trust * pooled
        links = grounds.links
        if self.training and grounds.scene is seen.scene:
            links = self.training.focus.used_links(seen.scene) or links
        looks = [*seen.looks, *(seen.presence.looks if seen.presence else ())]
        views = [view.box for look in looks for view in look.request.views]
        return Answer(
            top=tuple(Candidate(answer, float(confidence)) for answer, confidence in ranked),
            calibrated=self._is_calibrated(judged, rule),
            scene=grounds.scene,
            weights=(weights / weights.sum()).astype(np.float32),
            used_links=links,
            views=tuple(dict.fromkeys(views)),
            evidence=grounds.evidence,
            confidence_basis=_basis(seen),
            weights_measured=any(judged.heatmaps),
        )

    def attention(self, query: Query) -> AttentionMaps:
        """At each layer, the weights of the question's tokens and of the answering position."""
        [scene] = self.scenes.make([query])
        first = self.observer.plan(scene).first
        if (attention := self.engine.attention(first.request)) is None:
            raise LookwhereError(
                f"{self.settings.vlm.model!r} does not show its attention here. Use --explain to "
                "see its views and evidence."
            )
        looked = by_region(attention.weights, attention.cells, scene.boxes)
        sites = {}
        for layer, heads in enumerate(looked):
            sites[Site(layer, "words", "regions")] = heads[:, :-1]
            sites[Site(layer, SUMMARY, "regions", "pooling")] = heads[:, -1:]
        words = [first.request.text[start:end].lower() for start, end, _ in first.request.words]
        labels = {
            "words": tuple(words[word] for word in attention.words),
            "regions": (WHOLE_PHOTO, *scene.names),
            SUMMARY: (SUMMARY,),
        }
        overall = by_region(attention.weights[:, :, -1].mean((0, 1)), attention.cells, scene.boxes)
        return AttentionMaps(sites, labels, dict.fromkeys(query.choices, overall))

    def _heatmaps(self, observed: Sequence[Observation]) -> list[list[Heatmap | None]]:
        """For each observation, one for each look."""
        looks = [[] if seen.kind == "transcript" else seen.looks for seen in observed]
        found = iter(self.engine.heatmaps([look.request for taken in looks for look in taken]))
        return [[next(found) for _ in taken] for taken in looks]

    def _judged(
        self, seen: Observation, focus: FocusScores | None, heatmaps: list[Heatmap | None]
    ) -> Judged:
        learned = None
        if seen.kind in ("description", "transcript"):
            focus = None
        if self.training and focus:
            if not seen.scene.query.choices:
                seen.answers = tuple(dict.fromkeys(map(self.training.as_written, seen.answers)))
            states = self.engine.states([seen.first.request]) if self.training.probe else None
            learned = self.training.learned(seen, focus, states[0] if states else None)
        presence = Candidates.of_presence(seen.presence, seen.kind) if seen.presence else None
        return Judged(seen, Candidates.of(seen, learned), presence, focus, heatmaps)

    def _is_calibrated(self, judged: Judged, rule: Rule) -> bool:
        """The shipped rule was fitted with the default model, and training fits one to any."""
        vlm = self.settings.vlm
        if judged.seen.kind in ("description", "transcript") or not rule.calibrated_on:
            return False
        if self.training:
            return judged.focus is not None
        return not vlm.endpoint and hub.pinned(vlm.model) == hub.pinned(VlmSettings().model)


def _at_length(seen: Observation) -> list[tuple[str, float]]:
    """The one answer to a request for sentences or for all the text, which no rule weighs."""
    if seen.kind == "transcript" and seen.text:
        scores = [score or 0 for score in seen.text.lines.scores]
        return [("\n".join(seen.text.row_texts), float(np.mean(scores)))]
    said = seen.first.scores if seen.kind == "description" else {}
    return [(text, exp(score / len(text.split()))) for text, score in said.items()]


def _basis(seen: Observation) -> str:
    if seen.kind == "transcript":
        return "the text reader's scores"
    if not seen.first.measured:
        return "agreement among the views, text and boxes: the server gave no log-probabilities"
    if seen.kind == "description":
        return "the model's mean probability for a word"
    return "the model's probabilities, weighed with the text and boxes"
