"""The masking strategy."""

from functools import cached_property
from math import inf

import torch
from torch import Tensor

from lookwhere.attention.linked import Linked
from lookwhere.attention.sites import Site
from lookwhere.guidance.graph_guide import GraphGuide


class Mask(GraphGuide):
    """Eq. 13: a query sees only the keys that it is linked to."""

    def shortcut(self, site: Site) -> Linked | None:
        """None on a GPU, where counting the linked tokens would wait for the device."""
        links, spans = self.links(site), (site.queries, site.keys)
        if links.is_cpu and spans not in self._shortcuts:
            self._shortcuts[spans] = Linked.of(links[:, 0], *(self.spans[name] for name in spans))
        return self._shortcuts.get(spans)

    @cached_property
    def _shortcuts(self) -> dict[tuple[str, str], Linked]:
        return {}

    def __call__(self, site: Site, logits: Tensor) -> Tensor:
        links = self.links(site)
        # A query with no link attends evenly; masking its whole row would give NaN.
        unlinked = torch.where(links.any(-1, keepdim=True), -inf, 0.0).to(logits.dtype)
        return torch.where(links, logits, unlinked)
