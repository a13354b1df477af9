"""MMnasNet (Yu et al., 2020): MCAN's operators in a searched order, and one that reads boxes."""

from collections import Counter
from math import ceil

import torch
from torch import Tensor, nn

from lookwhere.attention.layer import Packed
from lookwhere.core.batch import Batch
from lookwhere.core.settings import Settings
from lookwhere.models.backbone import Sizes
from lookwhere.models.layers import attention
from lookwhere.models.mcan import CoAttention, feed_forward

# Self-attention, feed-forward, attention guided by the words, and relation self-attention.
ENCODER = "SA SA SA SA FFN FFN FFN FFN SA FFN FFN FFN"
DECODER = "GA GA FFN FFN GA FFN RSA GA FFN GA RSA FFN RSA SA FFN RSA GA FFN"
SEARCHED_LAYERS = 6  # the MCAN that has as many operators
RELATION_WIDTH = 64


def operators(searched: str, layers: int) -> list[str]:
    """The searched sequence, with each operator thinned evenly to `layers` sixths of its uses."""
    met: Counter[str] = Counter()
    kept: list[str] = []
    for name in searched.split():
        met[name] += 1
        kept += [name] * (ceil(met[name] * layers / SEARCHED_LAYERS) - kept.count(name))
    return kept


class Relations(nn.Module):
    """What each pair of boxes adds to the logits, for all RSA operators in one product."""

    def __init__(self, uses: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.embed = nn.Linear(4, RELATION_WIDTH)
        self.score = nn.Linear(RELATION_WIDTH, uses * heads)

    def forward(self, batch: Batch) -> tuple[Tensor, ...]:
        """One (batch, heads, regions, regions) bias for each use."""
        corners, sides = batch.regions.pad(batch.boxes).chunk(2, -1)
        centres, sides = corners + sides / 2, sides + 1
        offsets = (centres[:, :, None] - centres[:, None]).abs() / sides[:, :, None]
        ratios = sides[:, :, None] / sides[:, None]
        geometry = torch.cat([offsets.clamp(min=1e-3), ratios], -1).log()
        strengths = self.score(self.embed(geometry).relu_()).permute(0, 3, 1, 2).contiguous()
        return strengths.clamp(min=1e-6).log().split(self.heads, 1)


class Mmnasnet(CoAttention):
    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        model = settings.model
        self.operators = operators(DECODER, model.layers)
        self.encoder = nn.ModuleList(
            feed_forward(model) if name == "FFN" else attention(model, layer, "before")
            for layer, name in enumerate(operators(ENCODER, model.layers))
        )
        self.decoder = nn.ModuleList(
            feed_forward(model) if name == "FFN" else attention(model, layer)
            for layer, name in enumerate(self.operators)
        )
        self.relations = Relations(self.operators.count("RSA"), model.heads)

    def attend(self, words: Packed, regions: Packed, batch: Batch) -> tuple[Packed, Packed]:
        for layer in self.encoder:
            words = layer(words)
        biases = iter(self.relations(batch))
        for name, layer in zip(self.operators, self.decoder, strict=True):
            if name == "GA":
                regions = layer(regions, words)
            elif name == "RSA":
                regions = layer(regions, bias=next(biases))
            else:
                regions = layer(regions)
        return words, regions
