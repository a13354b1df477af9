"""The fast backbone: frozen encoders, and two looks at the regions that the question leads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lookwhere.attention.dropout import Dropout
from lookwhere.attention.layer import Packed, weigh
from lookwhere.attention.sites import SUMMARY, Guide, Site
from lookwhere.core.batch import Batch
from lookwhere.core.settings import Settings
from lookwhere.models import facts
from lookwhere.models.backbone import Backbone, Sizes
from lookwhere.models.centring import Centre, CentreFeatures
from lookwhere.models.layers import WordEmbedding
from lookwhere.models.text_head import Looked, TextHead

# Each look's logits before any training: for a name like the question, a link, and a large box.
SUBJECT, AROUND = (10, 3, 1), (0, -2, 0.5)


class Focus(Backbone):
    """The first look, at the final pooling's site, finds what the question is about. The second
    takes in its surroundings, where the answer to "what is on the table?" lies.

    The looks go by names, boxes and links. Features are read only once they are pooled.
    """

    reads_texts = reads_links = True

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, dropout = settings.model.width, settings.model.dropout
        self.settings, self.shared = settings, sizes.shared
        self.summary_width, self.region_width = 2 * width, width // 4 or 1
        meaning = sizes.text - sizes.shared
        self.dropout = Dropout(dropout)
        self.questions, self.phrases = Centre(meaning), Centre(sizes.shared)
        self.features = CentreFeatures(sizes)
        self.embedding = WordEmbedding(sizes)
        self.read_question = nn.Linear(meaning + sizes.word, width)
        self.read_regions = nn.Linear(meaning + facts.GEOMETRY + 3, self.region_width)
        self.read_placement = nn.Linear(facts.PLACEMENT, self.region_width)
        self.seek = nn.Linear(width, 2 * self.region_width)
        self.read_counts = nn.Linear(facts.COUNTS * (facts.MOST_COUNTED + 1), width)
        self.read_claims = nn.Linear(2 * facts.CLAIMS, width)
        self.read_features = nn.Linear(sizes.feature, width)
        self.gates = nn.Linear(width, 4 * width)
        self.fuse_facts = nn.Linear(3 * width, 2 * width)
        self.fuse_features = nn.Linear(2 * width, 2 * width)
        self.finish = nn.Sequential(nn.GELU(), nn.LayerNorm(2 * width), Dropout(dropout))
        for parameter in self.seek.parameters():
            nn.init.zeros_(parameter)

    def answer_head(self, sizes: Sizes) -> nn.Module:
        return TextHead(self.settings, sizes, self)

    def looks_at(self, site: Site) -> bool:
        return (site.queries, site.keys) == (SUMMARY, "regions")

    def forward(self, batch: Batch, guide: Guide) -> Looked:
        texts, span = batch.texts, batch.regions
        assert texts is not None and batch.raw is not None
        asked = self.questions(texts.questions) * texts.questions.shape[1] ** 0.5
        words = batch.words.span.mean(self.embedding(batch.words))
        question = self.read_question(self.dropout(torch.cat([asked, words], 1)))
        regions, looks = self._look(batch, question, guide)

        def seen(rows: Tensor) -> Tensor:
            """(batch, 2, size): the subject's, and the whole photo's."""
            return torch.cat([looks[:, :1] @ span.pad(rows), span.first(rows)[:, None]], 1)

        views, phrases = seen(self.features(batch.raw, span)).float(), self.phrases(texts.phrases)
        claims = facts.claims(phrases, F.normalize(views[..., : self.shared], dim=-1))
        counts = F.one_hot(facts.counts(batch), facts.MOST_COUNTED + 1).flatten(1)
        read = [  # each input scaled to about unit variance
            self.read_counts(3.0 * counts),
            self.read_claims(15 * claims),
            self.read_features(seen(batch.features)).flatten(1),
        ]
        gated = torch.cat(read, 1) * 2 * self.gates(question).sigmoid()
        known = self.dropout(torch.cat([question, gated], 1))
        told, appearance = known.tensor_split([self.fuse_facts.in_features], 1)
        blind = self.fuse_facts(told)
        summaries = self.finish(torch.stack([blind, blind + self.fuse_features(appearance)]))
        return Looked(
            summaries[1],
            Packed(regions, span, guide),
            summaries=summaries,
            question=question,
            views=views,
            topic=phrases[:, 1],
            names=looks @ span.pad(texts.names),
        )

    def _look(self, batch: Batch, question: Tensor, guide: Guide) -> tuple[Tensor, Tensor]:
        """The regions' states, and the two looks' (batch, 2, regions) weights."""
        texts, span, geometry = batch.texts, batch.regions, facts.geometry(batch)
        assert texts is not None
        likeness = (texts.names * texts.questions[span.owner]).mean(1, keepdim=True)
        linked, size = texts.links.sum(1, keepdim=True), geometry[:, -2:].sum(1, keepdim=True)
        told = [self.dropout(texts.names), geometry, 2 * texts.links, 4 * likeness - 2]
        regions = self.read_regions(torch.cat(told, 1))
        sought = self.seek(question)[span.owner].chunk(2, 1)

        def look(site: Site, seen: Tensor, start: tuple[float, ...], size: Tensor) -> Tensor:
            logits = (seen * sought[site.layer]).mean(1, keepdim=True)
            logits = logits + start[0] * likeness + start[1] * linked + start[2] * size
            return weigh(site, span.pad(logits).mT.unsqueeze(1), span.real, guide).squeeze(1)

        # Size only tells linked regions apart: the whole photo would always win by it.
        site = Site(0, SUMMARY, "regions", "pooling")
        subject = look(site, regions, SUBJECT, size * (linked > 0))
        regions = regions + self.read_placement(facts.placement(batch, subject.detach().float()))
        around = look(Site(1, "surroundings", "regions", "pooling"), regions, AROUND, size)
        return regions, torch.cat([subject, around], 1)
