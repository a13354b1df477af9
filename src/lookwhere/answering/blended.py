"""The trained `vlm` backbone: focus, which knows the user's answers, and the pretrained model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.torch import load_file, save_file

from lookwhere.answering.answer import TOP, Answer, Answerer, AttentionMaps, Candidate
from lookwhere.answering.blend import Ballot, Blend
from lookwhere.answering.folder import damaged
from lookwhere.answering.pretrained import PretrainedModel, Reading
from lookwhere.answering.scenes import Scene
from lookwhere.answering.trained import TrainedModel, probabilities
from lookwhere.core.chunks import chunks
from lookwhere.core.files import file_digest, whole, write_text
from lookwhere.core.records import Query
from lookwhere.data.answers import normalise

BLEND, LORA = "vlm.json", "lora.safetensors"
OFFERED, FAINTEST = 8, 0.01  # focus's candidates: at most so many, at least so likely
CHUNK = 4096  # questions whose scores over the whole vocabulary are held at once


@dataclass(frozen=True)
class Opinions:
    """Both models' views of one question."""

    scene: Scene
    ballot: Ballot
    focus_weights: np.ndarray  # over the kept regions
    reading: Reading


class BlendedModel(Answerer):
    def __init__(self, focus: TrainedModel, pretrained: PretrainedModel, blend: Blend) -> None:
        self.focus, self.pretrained, self.blend = focus, pretrained, blend
        self.settings, self.scenes = focus.settings, focus.scenes

    @classmethod
    def load(cls, focus: TrainedModel, folder: Path) -> "BlendedModel":
        try:
            blend = Blend.model_validate_json((folder / BLEND).read_bytes())
        except (OSError, ValueError) as error:
            raise damaged(folder / BLEND) from error
        lora, path = None, folder / LORA
        if focus.settings.vlm.lora:
            if not path.is_file() or file_digest(path) != blend.lora_digest:
                raise damaged(path)
            lora = load_file(path)
        return cls(focus, PretrainedModel(focus.settings, focus.scenes, lora), blend)

    def save(self, folder: Path) -> None:
        blend = self.blend
        if self.pretrained.lora:
            with whole(folder / LORA) as draft:
                save_file(dict(self.pretrained.lora), draft)
            blend = blend.model_copy(update={"lora_digest": file_digest(folder / LORA)})
        else:
            (folder / LORA).unlink(missing_ok=True)
        write_text(folder / BLEND, blend.model_dump_json(indent=1))

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        blended = [row for row, query in enumerate(queries) if self._focus_can_answer(query)]
        rest = sorted(set(range(len(queries))).difference(blended))
        answers = dict(zip(rest, self.pretrained.answer([queries[r] for r in rest]), strict=True))
        for rows in chunks(blended, CHUNK):
            opinions = self.opinions([queries[row] for row in rows])
            answers.update(zip(rows, map(self._decide, opinions), strict=True))
        return [answers[row] for row in range(len(queries))]

    def attention(self, query: Query) -> AttentionMaps:
        return self.pretrained.attention(query)

    def opinions(self, queries: Sequence[Query]) -> list[Opinions]:
        description, examples = self.focus.description, self.focus.examples(queries)
        vocabulary, ranks = description.vocabulary.answers, description.vocabulary.answer_ids
        scored = sorted(self.focus.score(examples), key=lambda one: one.row)
        shares = [probabilities(one.scores, description.calibration.temperature) for one in scored]
        offered = [
            [one.answers[place] for place in _likeliest(some)]
            for one, some in zip(scored, shares, strict=True)
        ]
        readings = self.pretrained.read(examples.scenes, offered)

        opinions = []
        for scene, one, some, read in zip(examples.scenes, scored, shares, readings, strict=True):
            if scene.query.choices:
                focus, pretrained = dict(zip(one.answers, some, strict=True)), read.scores
            else:
                focus, pretrained = {}, {}
                for answer, score in read.scores.items():
                    rank = ranks.get(normalise(answer))
                    written = answer if rank is None else vocabulary[rank]  # as the user writes it
                    focus[written] = self.blend.unseen if rank is None else some[rank]
                    pretrained[written] = score
            ballot = Ballot.of(scene.query, focus, pretrained, ranks)
            opinions.append(Opinions(scene, ballot, one.weights[0], read))
        return opinions

    def _focus_can_answer(self, query: Query) -> bool:
        """Training on choices alone leaves it no answers of its own."""
        return bool(query.choices or self.focus.description.vocabulary.answers)

    def _decide(self, opinions: Opinions) -> Answer:
        ballot, rule = opinions.ballot, self.blend.rule(opinions.scene.query)
        confidences, trust = rule.confidences(ballot), rule.trust_in_focus(ballot.kind)
        best = np.argsort(-confidences, kind="stable")[:TOP]
        return Answer(
            top=tuple(Candidate(ballot.answers[at], float(confidences[at])) for at in best),
            calibrated=rule.calibrated_on > 0,
            scene=opinions.scene,
            weights=trust * opinions.focus_weights + (1 - trust) * opinions.reading.weights,
            used_links=self.focus.used_links(opinions.scene) or opinions.reading.used_links,
        )


def _likeliest(shares: np.ndarray) -> list[int]:
    best = np.argsort(-shares, kind="stable")[:OFFERED].tolist()
    return [place for place in best if shares[place] >= FAINTEST] or best
