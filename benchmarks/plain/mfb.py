"""MFB with co-attention. Padding is masked, in the softmax and in the L2 norm."""

import torch
import torch.nn.functional as F
from torch import nn

from plain.inputs import named
from plain.mcan import mlp

K = 5


class Pooling(nn.Module):
    def __init__(self, image, question, outputs, dropout):
        super().__init__()
        self.image, self.question = nn.Linear(image, K * outputs), nn.Linear(question, K * outputs)
        self.dropout = nn.Dropout(dropout)

    def forward(self, image, question, real=None):
        """(batch, rows, size) and (batch, 1, size) to (batch, rows, outputs)."""
        z = F.avg_pool1d(self.dropout(self.image(image) * self.question(question)), K) * K
        z = torch.sqrt(F.relu(z)) - torch.sqrt(F.relu(-z))
        if real is not None:
            z = z.masked_fill(~real[..., None], 0)
        return F.normalize(z.flatten(1)).view(z.shape)


def glimpses(states, scores, keys, guidance):
    weights = guidance.softmax(scores.transpose(1, 2)[:, :, None], "summary", keys)
    return torch.cat([(each.transpose(1, 2) * states).sum(1) for each in weights.unbind(1)], -1)


class Mfb(nn.Module):
    def __init__(self, settings, sizes):
        super().__init__()
        width, dropout = settings.model.width, settings.model.dropout
        outputs = int(1000 * width / 512)
        self.embedding = nn.Embedding(sizes.words, sizes.word)
        self.lstm = nn.LSTM(sizes.word, 2 * width, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.word_mlp = mlp(2 * width, width, 2, dropout)
        self.first = Pooling(sizes.feature, 4 * width, outputs, dropout)
        self.region_mlp = mlp(outputs, width, 2, dropout)
        self.second = Pooling(2 * sizes.feature, 4 * width, outputs, dropout)
        self.classifier = nn.Linear(outputs, sizes.answers)

    def forward(self, inputs, guidance):
        words, _ = self.lstm(self.dropout(self.embedding(inputs.ids) + inputs.vectors))
        words = self.dropout(words)
        question = glimpses(words, self.word_mlp(words), "words", guidance)[:, None]
        regions = self.dropout(inputs.features)
        scores = self.region_mlp(self.first(regions, question, inputs.real["regions"]))
        image = glimpses(regions, scores, "regions", guidance)[:, None]
        return self.classifier(self.second(image, question)[:, 0])

    def weights_of(self, network):
        ours = network.backbone
        projections = named(
            first__image=ours.join_regions.seen,
            first__question=ours.join_regions.asked,
            second__image=ours.fuse.seen,
            second__question=ours.fuse.asked,
        )
        # There an output's factors lie a stride apart, and here side by side.
        adjacent = {
            name: rows.unflatten(0, (K, -1)).transpose(0, 1).flatten(0, 1)
            for name, rows in projections.items()
        }
        return adjacent | named(
            embedding=ours.read_words.embedding.table,
            lstm=ours.read_words.lstm,
            word_mlp=ours.score_words,
            region_mlp=ours.score_regions,
            classifier=network.head.score,
        )
