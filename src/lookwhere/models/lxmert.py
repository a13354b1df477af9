"""LXMERT (Tan and Bansal, 2019): words and regions are encoded apart, then attend to each other."""

from functools import partial

import torch
from torch import Tensor, nn

from lookwhere.attention.dropout import Dropout
from lookwhere.attention.layer import Packed
from lookwhere.attention.sites import Guide, Stage
from lookwhere.core.batch import Batch, Words
from lookwhere.core.settings import ModelSettings, Settings
from lookwhere.models import layers
from lookwhere.models.backbone import Backbone, Encoded, Sizes
from lookwhere.models.layers import Residual
from lookwhere.models.lxmert_weights import load, other_layers

EPS = 1e-12
POSITIONS = 512

attention = partial(layers.attention, eps=EPS)


class ReadWords(nn.Module):
    def __init__(self, model: ModelSettings, pieces: int) -> None:
        super().__init__()
        self.pieces = nn.Embedding(pieces, model.width)
        self.positions = nn.Embedding(POSITIONS, model.width)
        self.norm = nn.LayerNorm(model.width, EPS)
        self.dropout = Dropout(model.dropout)

    def forward(self, words: Words) -> Tensor:
        positions = self.positions(words.span.position.clamp(max=POSITIONS - 1))
        return self.dropout(self.norm(self.pieces(words.ids) + positions))


class ReadRegions(nn.Module):
    def __init__(self, model: ModelSettings, feature: int) -> None:
        super().__init__()
        self.feature, self.box = nn.Linear(feature, model.width), nn.Linear(4, model.width)
        self.feature_norm, self.box_norm = (nn.LayerNorm(model.width, EPS) for _ in range(2))
        self.dropout = Dropout(model.dropout)

    def forward(self, batch: Batch) -> Tensor:
        corners, sides = batch.boxes.chunk(2, -1)
        photos = batch.photo_sizes[batch.regions.owner]
        boxes = torch.cat([corners / photos, (corners + sides) / photos], -1)
        seen = self.feature_norm(self.feature(batch.features))
        return self.dropout((seen + self.box_norm(self.box(boxes))) / 2)


class GeluFeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, tokens: Packed) -> Tensor:
        return self.narrow(nn.functional.gelu(self.widen(tokens.values)))


class Layer(nn.Module):
    """BERT's layer."""

    def __init__(self, model: ModelSettings, layer: int, stage: Stage) -> None:
        super().__init__()
        self.among = attention(model, layer, stage)
        self.feed_forward = Residual(GeluFeedForward(model.width), model.width, model.dropout, EPS)

    def forward(self, tokens: Packed) -> Packed:
        return self.feed_forward(self.among(tokens))


class CrossLayer(nn.Module):
    def __init__(self, model: ModelSettings, layer: int, updates_regions: bool) -> None:
        super().__init__()
        self.updates_regions = updates_regions
        self.across = attention(model, layer, "fusion")  # serves both directions
        self.words = Layer(model, layer, "fusion")
        self.regions = Layer(model, layer, "fusion").requires_grad_(updates_regions)

    def forward(self, words: Packed, regions: Packed) -> tuple[Packed, Packed]:
        new_words = self.words(self.across(words, regions))
        if self.updates_regions:
            regions = self.regions(self.across(regions, words))
        return new_words, regions


class Lxmert(Backbone):
    """`model.layers` counts the language layers. The cross-modal ones are numbered after them."""

    word_pieces = True

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        model, width = settings.model, settings.model.width
        others = other_layers(model.layers)
        self.summary_width, self.region_width = 2 * width, width
        self.read_words = ReadWords(model, sizes.words)
        self.read_regions = ReadRegions(model, sizes.feature)
        self.words = nn.Sequential(*(Layer(model, n, "before") for n in range(model.layers)))
        self.regions = nn.Sequential(*(Layer(model, n, "before") for n in range(others)))
        # No answer depends on the last layer's regions: only the indirect strategy reads them.
        self.cross = nn.ModuleList(
            CrossLayer(model, model.layers + n, n < others - 1 or "indirect" in settings.guides)
            for n in range(others)
        )
        self.pool = nn.Linear(width, width)
        self.hidden = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), nn.LayerNorm(2 * width, EPS)
        )
        for part in self.modules():
            if isinstance(part, nn.Linear | nn.Embedding):
                nn.init.normal_(part.weight, std=0.02)
            if isinstance(part, nn.Linear):
                nn.init.zeros_(part.bias)

    def start(self, settings: Settings) -> None:
        if settings.model.weights:
            load(self, settings.model)

    def forward(self, batch: Batch, guide: Guide) -> Encoded:
        words = self.words(Packed(self.read_words(batch.words), batch.words.span, guide))
        regions = self.regions(Packed(self.read_regions(batch), batch.regions, guide))
        for layer in self.cross:
            words, regions = layer(words, regions)
        first = words.span.first(words.values)  # [CLS]
        return Encoded(self.hidden(self.pool(first).tanh()), regions)
