"""What `focus` is told outright, because few examples would not teach it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lookwhere.core.batch import Batch
from lookwhere.core.structure import NOUN

GEOMETRY, PLACEMENT, COUNTS, CLAIMS = 8, 4, 5, 5  # how many values each function gives
MOST_COUNTED = 12
NOTICED = 0.01  # of the photo's area
COMPARABLE = 0.25  # of the area of the largest such thing


def geometry(batch: Batch) -> Tensor:
    """(regions, GEOMETRY): corners, size and shape, as shares of the photo."""
    start, extent = _shares(batch).chunk(2, 1)
    logs = extent.clamp(min=1e-3).log() / 2
    return torch.cat([4 * start - 2, 4 * (start + extent) - 2, 2 * extent - 1, logs + 1], 1)


def placement(batch: Batch, weights: Tensor) -> Tensor:
    """(regions, PLACEMENT): how each lies to those that `weights` picks: overlaps, then offsets."""
    boxes = batch.regions.pad(_shares(batch))
    start, end, centre = boxes[..., :2], boxes[..., :2] + boxes[..., 2:], boxes[..., 2:] / 2
    sides = torch.minimum(end[:, :, None], end[:, None]) - start[:, :, None].maximum(start[:, None])
    shared, area = sides.clamp(min=0).prod(-1), boxes[..., 2:].prod(-1).clamp(min=1e-6)
    inside, around = (shared / area[:, :, None]) @ weights.mT, (shared / area[:, None]) @ weights.mT
    offset = start + centre - weights @ (start + centre)
    return 2 * batch.regions.unpad(torch.cat([inside, around, offset], -1))


def counts(batch: Batch) -> Tensor:
    """(batch, COUNTS) whole numbers up to MOST_COUNTED.

    "How many" counts the regions of the first word that links any. People pass over small ones,
    so those are counted three ways. The last two are the nouns with a link, and those without.
    """
    words, regions = batch.words.span, batch.regions
    links = batch.graphs.w2r
    if links is None:
        return words.owner.new_zeros(len(words.real), COUNTS)
    links = F.pad(links[..., 1:], (1, 0))  # the whole photo is no thing
    linked = links.any(2)
    counted = links[torch.arange(len(links), device=links.device), linked.byte().argmax(1)]
    areas = regions.pad(_shares(batch)[:, 2:]).prod(-1) * counted
    nouns = words.pad(batch.words.groups[:, None] == NOUN).squeeze(-1)
    large = areas > COMPARABLE * areas.amax(1, keepdim=True)
    marks = counted, areas > NOTICED, large, nouns & linked, nouns & ~linked
    return torch.stack([some.sum(1) for some in marks], 1).clamp(max=MOST_COUNTED)


def claims(phrases: Tensor, views: Tensor) -> Tensor:
    """(batch, views × CLAIMS): how well the question and its keywords describe each view.

    Both are unit vectors, and `phrases` is zero where there is none. The keywords give their
    worst, best, mean and last.
    """
    likeness = views @ phrases.mT
    asked, keywords, real = likeness[..., 0], likeness[..., 1:], phrases[:, None, 1:].any(-1)
    count = real.sum(-1).clamp(min=1)
    last = keywords.take_along_dim(count[..., None] - 1, -1)
    filled = torch.where(real, keywords, last)
    values = asked, filled.amin(-1), filled.amax(-1), keywords.sum(-1) / count, last[..., 0]
    return torch.cat(values, 1)


def _shares(batch: Batch) -> Tensor:
    return batch.boxes / batch.photo_sizes[batch.regions.owner].repeat(1, 2)
