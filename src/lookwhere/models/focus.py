"""The fast backbone: frozen encoders, and two looks at the regions that the question leads."""

import torch
from torch import Tensor, nn

from lookwhere.attention.dropout import Dropout
from lookwhere.attention.layer import Packed, weigh
from lookwhere.attention.sites import SUMMARY, Guide, Site
from lookwhere.core.batch import Batch
from lookwhere.core.settings import Settings
from lookwhere.models.backbone import Backbone, Sizes
from lookwhere.models.layers import WordLstm, perceptron
from lookwhere.models.text_head import Looked, TextHead

MOST_COUNTED = 12
GEOMETRY = 8


def geometry(batch: Batch) -> Tensor:
    """(regions, GEOMETRY): corners, size and shape, as shares of the photo."""
    size = batch.photo_sizes[batch.regions.owner]
    start, extent = batch.boxes[:, :2] / size, batch.boxes[:, 2:] / size
    logs = extent.clamp(min=1e-3).log() / 2
    return torch.cat([4 * start - 2, 4 * (start + extent) - 2, 2 * extent - 1, logs + 1], 1)


def placement(batch: Batch, weights: Tensor) -> Tensor:
    """(regions, 4): how each region lies to those that `weights` picks: overlaps, then offsets."""
    boxes = batch.regions.pad(batch.boxes / batch.photo_sizes[batch.regions.owner].repeat(1, 2))
    start, end, centre = boxes[..., :2], boxes[..., :2] + boxes[..., 2:], boxes[..., 2:] / 2
    sides = torch.minimum(end[:, :, None], end[:, None]) - start[:, :, None].maximum(start[:, None])
    shared, area = sides.clamp(min=0).prod(-1), boxes[..., 2:].prod(-1).clamp(min=1e-6)
    inside, around = (shared / area[:, :, None]) @ weights.mT, (shared / area[:, None]) @ weights.mT
    offset = start + centre - weights @ (start + centre)
    return 2 * batch.regions.unpad(torch.cat([inside, around, offset], -1))


class Focus(Backbone):
    """The first look, at the final pooling's site, finds what the question is about. The second
    takes in its surroundings, where the answer to "what is on the table?" lies.
    """

    reads_texts = reads_links = True

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, dropout = settings.model.width, settings.model.dropout
        self.summary_width, self.region_width = 2 * width, width
        self.dropout = Dropout(dropout)
        self.read_words = WordLstm(sizes, width // 2, dropout)
        self.read_question = nn.Linear(sizes.text - sizes.shared + width // 2, width)
        self.read_features = nn.Linear(sizes.feature, width)
        self.read_names = nn.Linear(sizes.text, width)
        self.read_facts = nn.Linear(GEOMETRY + 2 + width // 2, width)
        self.read_placement = nn.Linear(4, width)
        self.counts = nn.Embedding(MOST_COUNTED + 1, width)
        self.find = perceptron(width, width // 2, 1, 0)
        self.survey = perceptron(width, width // 2, 1, 0)
        self.gates = nn.Linear(width, 4 * width)
        self.fuse = nn.Sequential(
            nn.Linear(5 * width, 2 * width), nn.GELU(), nn.LayerNorm(2 * width), Dropout(dropout)
        )

    def answer_head(self, sizes: Sizes) -> nn.Module:
        return TextHead(self.summary_width, sizes)

    def looks_at(self, site: Site) -> bool:
        return (site.queries, site.keys) == (SUMMARY, "regions")

    def forward(self, batch: Batch, guide: Guide) -> Looked:
        assert batch.question_texts is not None and batch.name_texts is not None
        span, words = batch.regions, batch.words.span
        read = self.read_words(batch.words)
        question = torch.cat([self.dropout(batch.question_texts), words.mean(read)], 1)
        question = self.read_question(question)

        # Each region is told the words that link it, and how like the question its name is.
        w2r = batch.graphs.w2r
        links = (
            words.real[:, :, None] & span.real[:, None] & False if w2r is None else w2r
        ).float()
        linked = links.amax(1)
        linking = span.unpad(links.mT @ words.pad(read) / links.sum(1).clamp(min=1)[..., None])
        names = batch.name_texts[:, : batch.question_texts.shape[1]]
        likeness = (names * batch.question_texts[span.owner]).mean(1, keepdim=True)
        facts = [geometry(batch), 2 * span.unpad(linked[..., None]), 4 * likeness - 2, linking]
        meaning = self.read_names(self.dropout(batch.name_texts))
        meaning = meaning + self.read_facts(torch.cat(facts, 1))
        appearance = self.read_features(batch.features)
        regions = appearance + meaning

        def look(site: Site, score: nn.Module, seen: Tensor, bias: Tensor | float = 0) -> Tensor:
            logits = span.pad(score(seen * (1 + question[span.owner])) + bias).mT.unsqueeze(1)
            return weigh(site, logits, span.real, guide).squeeze(1)  # (batch, 1, regions)

        subject = look(Site(0, SUMMARY, "regions", "pooling"), self.find, meaning, 10 * likeness)
        placed = regions + self.read_placement(placement(batch, subject.detach().float()))
        around = look(Site(1, "surroundings", "regions", "pooling"), self.survey, placed)

        # The first keyword that links anything is the one that "how many" counts.
        counts = links[..., 1:].sum(2)
        count = counts.gather(1, (counts > 0).byte().argmax(1, keepdim=True)).squeeze(1)
        seen = [
            (subject @ span.pad(regions)).squeeze(1),
            (around @ span.pad(placed)).squeeze(1),
            span.first(appearance),
            self.counts(count.long().clamp(max=MOST_COUNTED)),
        ]
        gated = torch.cat(seen, 1) * 2 * self.gates(question).sigmoid()
        summary = self.fuse(self.dropout(torch.cat([question, gated], 1)))
        return Looked(summary, Packed(placed, span, guide), subject=subject, around=around)
