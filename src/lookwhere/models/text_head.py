"""The answer head of `focus`: it scores text vectors, so it can score an answer never seen."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lookwhere.core.batch import Batch
from lookwhere.models.backbone import Encoded, Sizes
from lookwhere.models.choice_head import by_question
from lookwhere.models.layers import Score

OWN_VECTORS = 200  # the commonest answers learn a vector of their own; the rest have only text


@dataclass(frozen=True, kw_only=True)
class Looked(Encoded):
    subject: Tensor  # (batch, 1, regions) weights of the first look
    around: Tensor  # and of the second


class TextHead(nn.Module):
    texts: Tensor  # (answers, size)

    def __init__(self, width: int, sizes: Sizes) -> None:
        super().__init__()
        self.shared = sizes.shared
        self.register_buffer("texts", torch.zeros(sizes.answers, sizes.text))
        self.own = Score(width, min(sizes.answers, OWN_VECTORS))
        self.wanted = nn.Linear(width, sizes.text)
        self.trust = nn.Linear(width, 3)  # in the subject's look, the photo's, and the names
        # It starts by answering zero-shot, mostly from the subject, and learns only corrections.
        for layer in (self.own, self.wanted, self.trust):
            nn.init.zeros_(layer.weight)
        self.trust.bias.data = torch.tensor([1.0, -2, -2])

    def zero_shot(self, encoded: Looked, batch: Batch) -> Tensor:
        """(batch, size): what the looks saw, in the frozen encoders' own spaces."""
        assert batch.name_texts is not None
        span, trust = batch.regions, F.softplus(self.trust(encoded.summary)).unsqueeze(-1)
        seen = trust[:, 2:] * encoded.around @ span.pad(batch.name_texts)
        if self.shared:
            whole = F.pad(trust[:, 1:2], (0, span.real.shape[1] - 1))
            looked = trust[:, :1] * encoded.subject + whole
            features = looked @ span.pad(batch.features[:, : self.shared])
            seen = seen + F.pad(features, (seen.shape[-1] - self.shared, 0))
        return seen.squeeze(1)

    def forward(self, encoded: Looked, batch: Batch) -> Tensor:
        answers, size = self.texts.shape
        wanted = (self.zero_shot(encoded, batch) + self.wanted(encoded.summary)) * size**-0.5
        own = F.pad(self.own(encoded.summary), (0, answers - self.own.out_features))
        centre = self.texts.mean(0)  # what all answers share would only use up bf16's digits

        choices = batch.choices
        if choices is None:
            return wanted @ (self.texts - centre).T + own
        assert choices.texts is not None
        owner, known = choices.span.owner, choices.ids >= 0
        texts = torch.where(known[:, None], self.texts[choices.ids], choices.texts) - centre
        scores = (wanted[owner] * texts).sum(1) + own[owner, choices.ids] * known
        return by_question(scores[:, None], choices)
