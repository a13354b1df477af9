"""Any engine behind the cache, so that no request is worked on twice."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lookwhere.core.cache import ArrayStore, Store, digest
from lookwhere.engines.protocol import (
    Attends,
    AttendsInBatches,
    Attention,
    Embeds,
    Engine,
    Reply,
    Request,
    Scores,
)

VERSION = 3  # of decoding: raise it when the same request would give another result
SCORES_AT_ONCE = 256


class Heatmap(NamedTuple):
    weights: np.ndarray  # (cells,), summing to 1
    cells: np.ndarray  # (cells, 4): corners in the photo


class CachedEngine:
    """It has every ability, and gives None where the engine lacks one."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.chats, self.batch_size = engine.chats, engine.batch_size
        self.scores, self.embeds = isinstance(engine, Scores), isinstance(engine, Embeds)

    def generate(self, requests: Sequence[Request], top: int) -> list[list[Reply]]:
        jobs = [(digest("generate", request.key, top), request) for request in requests]
        found = self._fill(Store, jobs, lambda missing: self.engine.generate(missing, top))
        return [[Reply(*reply) for reply in replies] for replies in found]

    def score(self, pairs: Sequence[tuple[Request, str]]) -> list[float] | None:
        if not isinstance(self.engine, Scores):
            return None
        jobs = [(digest("score", pair[0].key, pair[1]), pair) for pair in pairs]
        at_once = max(SCORES_AT_ONCE, 8 * self.batch_size)
        return self._fill(Store, jobs, self.engine.score, at_once)

    def states(self, requests: Sequence[Request]) -> list[np.ndarray] | None:
        if not isinstance(engine := self.engine, Embeds):
            return None
        jobs = [(digest("state", request.key), request) for request in requests]
        found = self._fill(ArrayStore, jobs, lambda new: engine.states(new).astype(np.float16))
        return [np.array(state) for state in found]

    def attention(self, request: Request) -> Attention | None:
        return self.engine.attention(request) if isinstance(self.engine, Attends) else None

    def heatmaps(self, requests: Sequence[Request]) -> list[Heatmap | None]:
        """The answering position's attention to each patch: its mean over layers and heads."""

        def table(attention: Attention | None) -> np.ndarray:
            if attention is None:
                return np.zeros((0, 5), np.float32)
            weights = attention.weights[:, :, -1].mean((0, 1))
            return np.column_stack([weights / weights.sum(), attention.cells]).astype(np.float32)

        def compute(missing: list[Request]) -> Iterable[np.ndarray]:
            self.states(missing)  # at hand now, and training on these questions will want them
            if isinstance(self.engine, AttendsInBatches):
                return map(table, self.engine.answer_attention(missing))
            return map(table, map(self.attention, missing))

        jobs = [(digest("heatmap", request.key), request) for request in requests]
        tables = self._fill(ArrayStore, jobs, compute)
        return [Heatmap(rows[:, 0], rows[:, 1:]) if len(rows) else None for rows in tables]

    def _fill[Job](
        self,
        kind: type[Store],
        jobs: Sequence[tuple[str, Job]],
        compute: Callable[[list[Job]], Iterable[Any]],
        at_once: int = 0,
    ) -> list[Any]:
        if not jobs:
            return []
        store = kind("answers", engine=self.engine.identity, form=kind.__name__, version=VERSION)
        by_key = dict(jobs)
        return store.fill(
            [key for key, _ in jobs],
            lambda missing: compute([by_key[key] for key in missing]),
            at_once or self.batch_size,
        )
