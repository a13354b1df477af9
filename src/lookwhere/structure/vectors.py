"""Unit vectors for words and texts, and GloVe's from a file."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lookwhere.core import hub
from lookwhere.core.cache import ArrayStore
from lookwhere.core.console import progress
from lookwhere.core.errors import LookwhereError
from lookwhere.structure import pipeline

BATCH = 256
MAX_TOKENS = 128


def embed(texts: Sequence[str], model: str) -> np.ndarray:
    """(texts, size) unit vectors, from spaCy's pipeline or a mean-pooled text encoder.

    spaCy gives zeros for a text of which it knows no word.
    """
    if not texts:
        return embed([""], model)[:0]
    spacy = model == pipeline.NAME
    store = ArrayStore("vectors", model=pipeline.SHA256 if spacy else hub.identity(model))
    with progress("Embedding", len(set(texts)), "texts") as advance:

        def compute(some: list[str]) -> np.ndarray:
            vectors = _from_spacy(some) if spacy else _from_encoder(some, model)
            advance(len(some))
            return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

        return np.stack(store.fill(texts, compute))


def _from_spacy(texts: list[str]) -> np.ndarray:
    return np.stack([pipeline.pipeline().make_doc(text).vector for text in texts])


@cache
def _encoder(model: str) -> tuple[Any, Any]:
    folder = hub.fetch(model)

    import torch
    from transformers import AutoModel, AutoTokenizer, logging

    logging.disable_progress_bar()
    # Loading may draw random numbers; a seeded run must not depend on whether its cache was warm.
    with torch.random.fork_rng(devices=[]):
        encoder = AutoModel.from_pretrained(folder, dtype=torch.float32)
    return AutoTokenizer.from_pretrained(folder), encoder.eval()


def _from_encoder(texts: list[str], model: str) -> np.ndarray:
    import torch

    from lookwhere.core.runtime import device

    tokenizer, encoder = _encoder(model)
    encoder.to(device())
    tokens = tokenizer(texts, truncation=True, max_length=MAX_TOKENS)["input_ids"]
    by_length = defaultdict(list)  # so that nothing is padded
    for row, ids in enumerate(tokens):
        by_length[len(ids)].append(row)
    vectors = np.empty((len(texts), encoder.config.hidden_size), np.float32)
    with torch.inference_mode(), torch.autocast(device().type, enabled=False):
        for rows in by_length.values():
            for start in range(0, len(rows), BATCH):
                some = rows[start : start + BATCH]
                ids = torch.tensor([tokens[row] for row in some], device=device())
                vectors[some] = encoder(ids).last_hidden_state.mean(1).cpu().numpy()
    return vectors


def read_glove(path: Path, words: Sequence[str]) -> np.ndarray:
    """(words, size) vectors from a GloVe text file, with zeros for the words that it lacks."""
    wanted, found = {word.encode() for word in words}, dict[bytes, np.ndarray]()
    number = size = 0
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                size = size or len(line.split()) - 1
                # Some of GloVe's words hold spaces, so the numbers are counted from the right.
                if number == 1 or line.partition(b" ")[0] in wanted:
                    word, *values = line.rstrip().rsplit(b" ", size)
                    found.setdefault(word, np.array(values, np.float32).reshape(size))
                    if not np.isfinite(found[word]).all():
                        raise ValueError("a number is not finite")
        if size < 2:
            raise ValueError("no vector")
    except OSError as error:
        raise LookwhereError(f"{path}: {error.strerror}. Give a GloVe text file.") from error
    except ValueError as error:
        raise LookwhereError(
            f"{path}, line {number}: not a word and its numbers. Give an unzipped GloVe text file."
        ) from error
    rows = [found.get(word.encode(), np.zeros(size)) for word in words]
    return np.array(rows, np.float32).reshape(len(words), size)
