"""The one head that scores choices, for every backbone."""

from math import inf

import torch
from torch import Tensor, nn

from lookwhere.core.batch import Batch
from lookwhere.core.settings import Settings
from lookwhere.models.backbone import Backbone, Encoded, Sizes


class ChoiceHead(nn.Module):
    """The poster's scorer: W (tanh(W summary) ⊙ choice)."""

    def __init__(self, settings: Settings, sizes: Sizes, backbone: Backbone) -> None:
        super().__init__()
        width = backbone.summary_width
        self.joint = nn.Linear(width, width)
        self.choice = nn.Linear(sizes.text, width)
        self.score = nn.Linear(width, 1)

    def forward(self, encoded: Encoded, batch: Batch) -> Tensor:
        assert batch.choices is not None
        span = batch.choices.span
        joint = torch.tanh(self.joint(encoded.summary))[span.owner]
        scores = self.score(joint * torch.tanh(self.choice(batch.choices.texts)))
        return span.pad(scores).squeeze(-1).masked_fill(~span.real, -inf)
