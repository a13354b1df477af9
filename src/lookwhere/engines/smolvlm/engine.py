"""The fast engine, for the SmolVLM checkpoints that it is tested on."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from lookwhere.core import hub, runtime
from lookwhere.core.cache import digest
from lookwhere.engines.decoding import Continuation, ReplyTokenizer, TokenEngine
from lookwhere.engines.protocol import Attention, Request, Word
from lookwhere.engines.smolvlm.llama import Llama
from lookwhere.engines.smolvlm.template import ChatTemplate, Prompt
from lookwhere.engines.smolvlm.tiles import TileEncoder
from lookwhere.engines.smolvlm.token_tree import Branch, TokenTree
from lookwhere.vision.layers import configuration

CHECKPOINTS = ("HuggingFaceTB/SmolVLM-256M-Instruct", "HuggingFaceTB/SmolVLM-500M-Instruct")


def is_checkpoint(model: str) -> bool:
    return hub.pinned(model) in map(hub.pinned, CHECKPOINTS)


class SmolVlmEngine(TokenEngine):
    chats = True

    def __init__(self, model: str, dtype: torch.dtype) -> None:
        self.model, self.dtype = model, dtype
        self.tiles = TileEncoder(model, dtype)
        self.identity = digest("smolvlm", self.tiles.identity)
        self.scale = runtime.batch_scale()
        self.batch_size = 8 if self.scale == 1 else 16 * self.scale
        self._prompts: LRUCache[tuple[str, tuple[Word, ...]], Prompt] = LRUCache(
            4 * self.batch_size
        )

    @property
    def tokenizer(self) -> ReplyTokenizer:
        return self._template.replies

    def next_tokens(self, continuations: Sequence[Continuation]) -> Iterable[Tensor]:
        prompts = self._begin([wanted.request for wanted in continuations])
        return self._tree.next_tokens(
            [
                Branch(prompt.tokens, wanted.tokens)
                for prompt, wanted in zip(prompts, continuations, strict=True)
            ],
            [wanted.positions for wanted in continuations],
        )

    def states(self, requests: Sequence[Request]) -> np.ndarray:
        prompts = self._begin(requests)
        return self._tree.states([Branch(prompt.tokens) for prompt in prompts]).numpy()

    def attention(self, request: Request) -> Attention:
        [prompt] = self._begin([request])
        queries = np.array([[*prompt.words, len(prompt.tokens) - 1]])
        [weights] = self._tree.attention([Branch(prompt.tokens)], queries)
        return Attention(weights[..., prompt.patches], list(prompt.words.values()), prompt.cells)

    def answer_attention(self, requests: Sequence[Request]) -> list[Attention]:
        prompts = self._begin(requests)
        lasts = np.array([[len(prompt.tokens) - 1] for prompt in prompts])
        found = self._tree.attention([Branch(prompt.tokens) for prompt in prompts], lasts)
        return [
            Attention(weights[..., prompt.patches], [], prompt.cells)
            for prompt, weights in zip(prompts, found, strict=True)
        ]

    @cached_property
    def _template(self) -> ChatTemplate:
        return ChatTemplate(hub.fetch(self.model))

    @cached_property
    def _tree(self) -> TokenTree:
        folder = hub.fetch(self.model)
        return TokenTree(Llama(folder, configuration(folder), self.dtype), self.scale)

    def _begin(self, requests: Sequence[Request]) -> list[Prompt]:
        tiles = self.tiles.encode(view for request in requests for view in request.views)
        self._tree.begin(tiles)
        return [self._prompt(request, tiles) for request in requests]

    def _prompt(self, request: Request, tiles: Mapping[str, np.ndarray]) -> Prompt:
        if (key := (request.key, request.words)) not in self._prompts:
            self._prompts[key] = self._template.prompt(request, tiles)
        return self._prompts[key]
