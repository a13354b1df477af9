"""The answer head of `focus`: it scores text vectors, so it can score an answer never seen.

Untrained, it already answers from the frozen encoders. Training learns two corrections to that,
each by itself: a blind one, from the question and a few facts, and one that also reads features.
The second overfits where questions vary widely, and is all that helps where labels are a field's
own. `reliance` mixes them, and is fitted to held-out questions.
"""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lookwhere.core.batch import Batch
from lookwhere.core.settings import Settings
from lookwhere.models.backbone import Backbone, Encoded, Sizes
from lookwhere.models.centring import Centre
from lookwhere.models.choice_head import ChoiceHead, by_question
from lookwhere.models.layers import Score

OWN_VECTORS = 200  # the commonest answers learn a vector of their own; the rest have only text
# An answer's likeness to: the names that each look saw; the subject, the whole photo and the
# topic; the subject's colours and the photo's, which tint them. These are the untrained weights.
TRUST = (0.3, 0.05, 0.7, 0.3, 0.45, 0.75, -0.4)
COSINE, COLOUR = 18, 6  # give those likenesses about unit variance
PRIOR = 0.8  # the weight of an answer's log-frequency
OWN_PACE, WANTED_PACE, TRUST_PACE = 0.5, 0.15, 0.2  # how fast each part learns


@dataclass(frozen=True, kw_only=True)
class Looked(Encoded):
    summaries: Tensor  # (2, batch, summary_width): the blind one, and `summary`
    question: Tensor  # (batch, width)
    views: Tensor  # (batch, 2, size) centred features: the subject's, and the whole photo's
    topic: Tensor  # (batch, shared) the subject's text vector, or else the first keyword's
    names: Tensor  # (batch, 2, size) what each look saw


class TextHead(nn.Module):
    answers: Tensor  # (answers, size), as `described` gives them
    frequencies: Tensor  # (answers,) logarithms of their counts in training
    reliance: Tensor  # (2,)
    start: Tensor

    def __init__(self, settings: Settings, sizes: Sizes, backbone: Backbone) -> None:
        super().__init__()
        self.sizes, width = sizes, backbone.summary_width
        self.register_buffer("answers", torch.zeros(sizes.answers, sizes.text + sizes.colours))
        self.register_buffer("frequencies", torch.zeros(sizes.answers))
        self.register_buffer("reliance", torch.full((2,), 0.4))
        self.register_buffer("start", torch.tensor(TRUST))
        self.meaning, self.shared = Centre(sizes.text - sizes.shared), Centre(sizes.shared)
        self.wanted = nn.Linear(width, sizes.text + sizes.colours)
        self.trust = nn.Linear(settings.model.width, len(TRUST))
        self.own = Score(width, min(sizes.answers, OWN_VECTORS)) if sizes.answers else None
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        self.choices = None if sizes.answers else ChoiceHead(settings, sizes, backbone)

    def fit(self, texts: Tensor) -> None:
        """Centre on training's answers or choices."""
        for centre, part in zip((self.meaning, self.shared), self._parts(texts), strict=True):
            centre.fit(part)

    def described(self, texts: Tensor, colours: Tensor) -> Tensor:
        meaning, shared = self._parts(texts)
        return torch.cat([self.meaning(meaning), self.shared(shared), F.normalize(colours)], 1)

    def forward(self, looked: Looked, batch: Batch) -> Tensor:
        """In training, the two opinions stacked."""
        wanted, choices = self._wanted(looked), batch.choices
        if self.own:
            own = OWN_PACE * self.own(looked.summaries)
            own = F.pad(own, (0, len(self.answers) - own.shape[-1]))
            own = self._mixed(PRIOR * self.frequencies, own)
            if choices is None:
                return (wanted @ self.answers.T + own).squeeze(0)
        assert choices is not None and choices.texts is not None and choices.colours is not None
        owner, vectors = choices.span.owner, self.described(choices.texts, choices.colours)
        if self.choices:
            opinions = (replace(looked, summary=summary) for summary in looked.summaries)
            own = self._mixed(0, torch.stack([self.choices.scores(one, batch) for one in opinions]))
            own = own.squeeze(-1)
        else:
            known = choices.ids >= 0
            vectors = torch.where(known[:, None], self.answers[choices.ids], vectors)
            own = own[:, owner, choices.ids] * known
        scores = (wanted[:, owner] * vectors).sum(-1) + own
        return torch.stack([by_question(some[:, None], choices) for some in scores]).squeeze(0)

    def _wanted(self, looked: Looked) -> Tensor:
        """(opinions, batch, size): the vector that a good answer is like."""
        views, sizes = looked.views, self.sizes
        pictures = F.normalize(views[..., : sizes.shared], dim=-1)
        spaces = [
            COSINE * self.meaning(looked.names.float()),
            COSINE * torch.cat([pictures, looked.topic[:, None]], 1),
            COLOUR * views[..., sizes.feature - sizes.colours :],
        ]
        change = TRUST_PACE * self.trust(looked.question)
        trust = torch.stack([self.start.expand_as(change), change], 1)
        parts = zip(trust.split([space.shape[1] for space in spaces], -1), spaces, strict=True)
        seen, learned = torch.cat([some @ space for some, space in parts], -1).unbind(1)
        return self._mixed(seen, learned + WANTED_PACE * self.wanted(looked.summaries))

    def _mixed(self, untrained: Tensor | float, corrections: Tensor) -> Tensor:
        if self.training:
            return untrained + corrections
        return untrained + (self.reliance[:, None, None] * corrections).sum(0, keepdim=True)

    def _parts(self, texts: Tensor) -> tuple[Tensor, ...]:
        return texts.tensor_split([self.sizes.text - self.sizes.shared], 1)
