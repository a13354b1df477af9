"""Guide a plain torch Transformer: python examples/guide_your_model.py

Each question asks for the colour of one of eight regions. Only its link says which, so the same
model can answer with a mask and cannot without one.
"""

import torch
from torch import nn

from lookwhere.attention.sites import Site
from lookwhere.core.graphs import graphs_of
from lookwhere.core.structure import Keyword, Link, Parse, Structure
from lookwhere.guidance.mask import Mask
from lookwhere.guidance.outside import guide_model

WORDS = ("what", "colour", "is", "it")
KEYWORD, REGIONS, COLOURS, WIDTH = 3, 8, 5, 32
PARSE = Parse(WORDS, (6,) * len(WORDS), (Keyword("it", (KEYWORD,)),), things=(), subject=None)


class YourModel(nn.Module):
    """It knows nothing of lookwhere."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(len(WORDS), WIDTH)
        self.regions = nn.Embedding(COLOURS, WIDTH)
        layer = nn.TransformerDecoderLayer(WIDTH, 2, 2 * WIDTH, dropout=0.0, batch_first=True)
        self.decoder = nn.TransformerDecoder(layer, num_layers=1)
        self.answer = nn.Linear(WIDTH, COLOURS)

    def forward(self, colours):
        words = self.words.weight.expand(len(colours), -1, -1)
        return self.answer(self.decoder(words, self.regions(colours)).mean(1))


def questions(count):
    """Each region's colour, the graphs, and the region asked about. Region 0 is the whole photo."""
    asked = torch.randint(1, REGIONS, (count,))
    structures = [Structure(PARSE, (Link(0, n, 1.0, "string"),), ()) for n in asked.tolist()]
    graphs = graphs_of(structures, [REGIONS] * count)
    return torch.randint(COLOURS, (count, REGIONS)), graphs, asked


def run(masked):
    torch.manual_seed(0)
    model = YourModel()
    guided = guide_model(model, sites={"decoder.layers.*.multihead_attn": ("words", "regions")})
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-2)

    def look(count, record=False):
        colours, graphs, asked = questions(count)
        guides = [Mask(graphs)] if masked else []
        with guided.using(*guides, record=record) as weights:
            return model(colours), colours[range(count), asked], weights, asked

    for _ in range(80):
        scores, answers, _, _ = look(32)
        optimiser.zero_grad()
        nn.functional.cross_entropy(scores, answers).backward()
        optimiser.step()

    scores, answers, weights, asked = look(500, record=True)
    accuracy = (scores.argmax(1) == answers).float().mean()
    on_link = weights[Site(0, "words", "regions")][range(500), :, KEYWORD, asked].mean()
    name = "mask" if masked else "no guide"
    print(f"{name}: {accuracy:.0%} right, {on_link:.0%} of the keyword's attention on its link")


if __name__ == "__main__":
    run(masked=False)
    run(masked=True)
