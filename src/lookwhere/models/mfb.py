"""MFB (Yu et al., 2017): glimpses of the words and of the regions, fused by bilinear pooling.

Unlike the original it masks padding, so an answer does not depend on its batch.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from lookwhere.attention.dropout import Dropout
from lookwhere.attention.layer import Packed, pool
from lookwhere.attention.sites import Guide
from lookwhere.core.batch import Batch, Span
from lookwhere.core.settings import Settings
from lookwhere.models.backbone import Backbone, Encoded, Sizes
from lookwhere.models.layers import WordLstm, perceptron

FACTORS = 5
GLIMPSES = 2


class Bilinear(nn.Module):
    """Factorised bilinear pooling, with its power and L2 normalisation."""

    def __init__(self, seen: int, asked: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.seen = nn.Linear(seen, FACTORS * outputs)
        self.asked = nn.Linear(asked, FACTORS * outputs)
        self.dropout = Dropout(dropout)

    def forward(self, seen: Tensor, question: Tensor, regions: Span | None = None) -> Tensor:
        """`seen` has a row for each question, or for each of `regions`, normalised together."""
        asked = self.asked(question)
        if regions is not None:
            asked = asked.index_select(0, regions.owner)
        # An output's factors lie a stride apart: summing whole rows is faster than neighbours.
        sums = self.dropout(self.seen(seen) * asked).unflatten(1, (FACTORS, -1)).sum(1).float()
        # The clamp keeps the root's infinite slope at zero out of the gradient.
        roots = sums.sign() * sums.abs().clamp(min=1e-24).sqrt()
        if regions is None:
            return F.normalize(roots)
        norms = regions.pad(roots.norm(dim=1, keepdim=True)).norm(dim=1)
        return roots / norms.clamp(min=1e-12)[regions.owner]


class Mfb(Backbone):
    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, dropout = settings.model.width, settings.model.dropout
        joint, question = width * 1000 // 512, GLIMPSES * 2 * width
        self.summary_width = self.region_width = joint
        self.read_words = WordLstm(sizes, 2 * width, dropout)
        self.score_words = perceptron(2 * width, width, GLIMPSES, dropout)
        self.dropout = Dropout(dropout)
        self.join_regions = Bilinear(sizes.feature, question, joint, dropout)
        self.score_regions = perceptron(joint, width, GLIMPSES, dropout)
        self.fuse = Bilinear(GLIMPSES * sizes.feature, question, joint, dropout)

    def forward(self, batch: Batch, guide: Guide) -> Encoded:
        words = Packed(self.read_words(batch.words), batch.words.span, guide)
        question = pool(words, self.score_words(words.values))
        regions = Packed(self.dropout(batch.features), batch.regions, guide)
        joined = self.join_regions(regions.values, question, regions.span)
        photo = pool(regions, self.score_regions(joined))
        return Encoded(self.fuse(photo, question), regions.holding(joined))
