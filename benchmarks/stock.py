"""Stock models, as their model cards use them.

python benchmarks/stock.py DATA OUT.jsonl MODEL [--tiles | --fast] [--photos N] [--sets NAME...]
"""

import argparse
import json
from collections.abc import Sequence
from functools import wraps
from pathlib import Path
from string import ascii_uppercase
from time import process_time
from typing import Any

import question_sets
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor, BlipForQuestionAnswering

from lookwhere.core import hub, runtime
from lookwhere.core.records import Query
from lookwhere.data.photos import pixels
from lookwhere.engines.protocol import Request
from lookwhere.engines.smolvlm.engine import SmolVlmEngine
from lookwhere.engines.view import View


class Stock:
    """A chat model is told to be brief. BLIP-VQA ranks choices by their likelihood."""

    def __init__(self, name: str) -> None:
        folder, self.is_blip = hub.fetch(name), "blip" in name.lower()
        kind = BlipForQuestionAnswering if self.is_blip else AutoModelForImageTextToText
        self.processor = AutoProcessor.from_pretrained(folder)
        self.model = kind.from_pretrained(folder, dtype=runtime.precision()).to(runtime.device())

    def remember_last_photo(self) -> None:
        """The same answers, without encoding a photo again for each question. Never timed."""
        owner = self.model.vision_model if self.is_blip else self.model.model
        method = "forward" if self.is_blip else "get_image_features"
        encode, last = getattr(owner, method), []

        @wraps(encode)  # generate reads its signature
        def remembering(pixel_values, *others, **options):
            if not last or not torch.equal(last[0], pixel_values):
                last[:] = pixel_values, encode(pixel_values, *others, **options)
            return last[1]

        setattr(owner, method, remembering)

    @torch.no_grad()
    def answer(self, query: Query, tiles: bool = False) -> str:
        return self._blip(query) if self.is_blip else self._chat(query, tiles)

    def inputs(self, queries: Sequence[Query], tiles: bool = False) -> Any:
        """A chat model's batch. Each photo is decoded once."""
        pictures = {photo: pixels(photo) for photo in {query.photo for query in queries}}
        return self.processor(
            text=[self._prompt(query) for query in queries],
            images=[[pictures[query.photo]] for query in queries],
            do_image_splitting=tiles,
            padding=True,
            padding_side="left",
            return_tensors="pt",
        ).to(runtime.device())

    def generate(self, inputs: Any) -> list[str]:
        output = self.model.generate(**inputs, max_new_tokens=24, do_sample=False)
        replies = output[:, inputs["input_ids"].shape[1] :]
        return self.processor.batch_decode(replies, skip_special_tokens=True)

    def _prompt(self, query: Query) -> str:
        content = [{"type": "image"}, {"type": "text", "text": instruction(query)}]
        chat = [{"role": "user", "content": content}]
        return self.processor.apply_chat_template(chat, add_generation_prompt=True)

    def _chat(self, query: Query, tiles: bool) -> str:
        return answer_in(self.generate(self.inputs([query], tiles))[0], query)

    def _blip(self, query: Query) -> str:
        inputs = self.processor(pixels(query.photo), query.text, return_tensors="pt")
        inputs = inputs.to(runtime.device(), self.model.dtype)
        if not query.choices:
            output = self.model.generate(**inputs, max_new_tokens=24)
            return self.processor.decode(output[0], skip_special_tokens=True)

        def loss(choice: str) -> float:
            labels = self.processor(text=choice, return_tensors="pt").input_ids
            labels[:, 0] = self.model.decoder_start_token_id
            return self.model(**inputs, labels=labels.to(runtime.device())).loss.item()

        return min(query.choices, key=loss)


class FastStock:
    """SmolVLM's greedy answers with one tile, from the fast engine and the tiles in its cache."""

    def __init__(self, name: str) -> None:
        self.engine = SmolVlmEngine(name, runtime.precision())

    def answer(self, query: Query, tiles: bool = False) -> str:
        whole = View(query.photo, (0, 0, query.photo.width, query.photo.height))
        [replies] = self.engine.generate([Request((whole,), instruction(query), 24)], top=1)
        return answer_in(replies[0].text if replies else "", query)


def instruction(query: Query) -> str:
    lettered = zip(ascii_uppercase, query.choices, strict=False)
    if listed := "".join(f"{letter}. {choice}\n" for letter, choice in lettered):
        return f"Question: {query.text}\nChoices:\n{listed}Answer with the letter."
    return f"{query.text}\nGive a very brief answer."


def answer_in(reply: str, query: Query) -> str:
    said = reply.strip().removeprefix("Answer:").strip().rstrip(".")
    return dict(zip(ascii_uppercase, query.choices, strict=False)).get(said[:1], said)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="answers are added to this file")
    parser.add_argument("model")
    parser.add_argument("--tiles", action="store_true", help="the processor's default tiles")
    parser.add_argument("--fast", action="store_true", help="one tile, through the fast engine")
    parser.add_argument("--photos", type=int, help="only so many of each set, at random")
    parser.add_argument("--sets", nargs="+", default=question_sets.NAMES)
    parser.add_argument("--train", action="store_true", help="the sample of train instead")
    given = parser.parse_args()
    stock = FastStock(given.model) if given.fast else Stock(given.model)
    if not given.fast:
        stock.remember_last_photo()
    with given.out.open("a+", buffering=1) as file:
        file.seek(0)
        done = {json.loads(line)["key"] for line in file}
        for name in given.sets:
            cases = question_sets.cases(given.data, name, given.train)
            photos = list(dict.fromkeys(case.question.photo for case in cases))[: given.photos]
            for case in cases:
                if case.question.photo in photos and case.key not in done:
                    start, answer = process_time(), stock.answer(case.query, given.tiles)
                    row = {"key": case.key, "answer": answer, "seconds": process_time() - start}
                    print(json.dumps(row), file=file)


if __name__ == "__main__":
    main()
