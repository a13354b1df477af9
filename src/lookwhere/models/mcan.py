"""MCAN (Yu et al., 2019): words are encoded, then regions attend to each other and to the words."""

from torch import nn

from lookwhere.attention.layer import Attention, Packed
from lookwhere.attention.sites import Guide
from lookwhere.core.batch import Batch
from lookwhere.core.settings import ModelSettings, Settings
from lookwhere.models.backbone import Backbone, Encoded, Sizes
from lookwhere.models.layers import FeedForward, Flatten, Residual, WordLstm, attention


def feed_forward(model: ModelSettings) -> Residual:
    return Residual(FeedForward(model.width, model.dropout), model.width, model.dropout)


class EncoderLayer(nn.Module):
    def __init__(self, model: ModelSettings, layer: int) -> None:
        super().__init__()
        self.among_words = attention(model, layer, "before")
        self.feed_forward = feed_forward(model)

    def forward(self, words: Packed) -> Packed:
        return self.feed_forward(self.among_words(words))


class DecoderLayer(nn.Module):
    def __init__(self, model: ModelSettings, layer: int) -> None:
        super().__init__()
        self.among_regions = attention(model, layer)
        self.to_words = attention(model, layer)
        self.feed_forward = feed_forward(model)

    def forward(self, regions: Packed, words: Packed) -> Packed:
        return self.feed_forward(self.to_words(self.among_regions(regions), words))


class CoAttention(Backbone):
    """MCAN's inputs and its fusion, around whatever layers `attend` holds."""

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, dropout = settings.model.width, settings.model.dropout
        self.summary_width, self.region_width = 2 * width, width
        self.read_words = WordLstm(sizes, width)
        self.read_regions = nn.Linear(sizes.feature, width)
        self.pool_words = Flatten(width, dropout)
        self.pool_regions = Flatten(width, dropout)
        self.fuse = nn.LayerNorm(2 * width, 1e-6)

    def start(self, settings: Settings) -> None:
        """A deep post-norm stack learns far sooner if each sub-layer begins by adding little."""
        if not settings.model.small_start:
            return
        for module in self.modules():
            if isinstance(module, Attention | FeedForward):
                last = module.output if isinstance(module, Attention) else module.layers[-1]
                for parameter in last.parameters():
                    parameter.data *= 0.1

    def attend(self, words: Packed, regions: Packed, batch: Batch) -> tuple[Packed, Packed]:
        raise NotImplementedError

    def forward(self, batch: Batch, guide: Guide) -> Encoded:
        words = Packed(self.read_words(batch.words), batch.words.span, guide)
        regions = Packed(self.read_regions(batch.features), batch.regions, guide)
        words, regions = self.attend(words, regions, batch)
        return Encoded(self.fuse(self.pool_words(words) + self.pool_regions(regions)), regions)


class Mcan(CoAttention):
    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        layers = range(settings.model.layers)
        self.encoder = nn.ModuleList(EncoderLayer(settings.model, layer) for layer in layers)
        self.decoder = nn.ModuleList(DecoderLayer(settings.model, layer) for layer in layers)

    def attend(self, words: Packed, regions: Packed, batch: Batch) -> tuple[Packed, Packed]:
        for layer in self.encoder:
            words = layer(words)
        for layer in self.decoder:
            regions = layer(regions, words)
        return words, regions
