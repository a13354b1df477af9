"""The command. It reads arguments, calls the Python API and prints."""

import atexit
import gc
import json
import logging
import sqlite3
import sys
from collections.abc import Callable
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any

import typer
from safetensors import SafetensorError
from typer import Argument, Option

import lookwhere
from lookwhere.app import printing
from lookwhere.core import cache as store
from lookwhere.core.console import log
from lookwhere.core.errors import LookwhereError
from lookwhere.core.launch import in_main_process

app = typer.Typer(
    help=lookwhere.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Data = Annotated[Path, Argument(help="A folder of photos and questions.", exists=True)]
Text = Annotated[str, Argument(help="The question, in English.")]
Folder = Annotated[
    Path | None, Option(help="A model folder; without it, the pretrained model.", exists=True)
]
File = Annotated[Path | None, Option(help="A TOML file of settings.", exists=True)]
Preset = Annotated[str | None, Option(help="paper: every value that the paper states.")]
Split = Annotated[str | None, Option(help="train, val, test or all.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Choices = Annotated[list[str] | None, Option(help="An answer to choose from; give two or more.")]
Boxes = Annotated[Path | None, Option(help="A file of named boxes.", exists=True)]
Resplit = Annotated[bool, Option("--resplit", help="Split the photos anew, 3:1:1.")]
Floor = Annotated[float, Option(help="Abstain below this confidence.", min=0, max=1)]


def show(result: Any, as_json: bool, words: Callable[[Any], str]) -> None:
    print(json.dumps(result) if as_json else printing.plain(words(result)))


@app.command()
def demo() -> None:
    """Train with and without guidance on drawn scenes, then ask about a real photo."""
    from lookwhere.app.demo import demo as run

    for line in run():
        print(line, flush=True)


@app.command()
def ask(
    photo: Annotated[Path, Argument(help="A photo, or a folder of them.", exists=True)],
    question: Text,
    model: Folder = None,
    choice: Choices = None,
    regions: Boxes = None,
    explain: Annotated[Path | None, Option(help="Write a .html, .png, .svg or .pdf.")] = None,
    min_confidence: Floor = 0.0,
    settings: File = None,
    as_json: Json = False,
) -> None:
    """Answer a question about a photo."""
    if explain:
        from lookwhere.explain.formats import check_format

        check_format(explain)
        if photo.is_dir():
            raise LookwhereError("--explain draws one photo. Name a photo, not a folder.")
    loaded = lookwhere.load(model, settings=settings)
    options: Any = {"choices": choice or (), "regions": regions, "min_confidence": min_confidence}
    if photo.is_dir():
        for name, answer in loaded.ask_folder(photo, question, **options).items():
            row = {"image": name, **answer.to_json()}
            show(row, as_json, lambda row: f"{row['image']}: {printing.verdict(row)}")
        return
    answer = loaded.ask(photo, question, **options)
    show(answer.to_json(), as_json, printing.answer)
    if explain:
        answer.explain(explain)


@app.command()
def links(
    question: Text,
    region: Annotated[list[str] | None, Option(help="A region's name; repeat it.")] = None,
    more: Annotated[list[str] | None, Argument(help="More regions' names.", hidden=True)] = None,
    answer: Annotated[str | None, Option(help="Also show the regions that it leads to.")] = None,
    preset: Preset = None,
    settings: File = None,
    as_json: Json = False,
) -> None:
    """Show a question's keywords and their links to named regions."""
    names = [*(region or ()), *(more or ())]
    result = lookwhere.links(question, names, answer=answer, preset=preset, settings=settings)
    show(result, as_json, printing.links)


@app.command()
def check(data: Data, settings: File = None, as_json: Json = False) -> None:
    """Report what is usable in a data folder, and what is not."""
    show(lookwhere.check(data, settings=settings), as_json, printing.check)


@app.command()
def train(
    data: Data,
    out: Annotated[Path, Option(help="The model folder to write.")],
    backbone: Annotated[
        str | None, Option(help="vlm (the default), focus, mcan, mmnasnet, lxmert, mfb or triplet.")
    ] = None,
    guide: Annotated[str | None, Option(help="none, or any of mask,direct,indirect.")] = None,
    graphs: Annotated[str | None, Option(help="Any of w2w,w2r,r2r.")] = None,
    control: Annotated[str | None, Option(help="shuffled, question, names or choices.")] = None,
    preset: Preset = None,
    settings: File = None,
    epochs: Annotated[int | None, Option(help="By default, to suit the data's size.")] = None,
    batch_size: int | None = None,
    seed: int | None = None,
    resplit: Resplit = False,
    resume: Annotated[bool, Option("--resume", help="Go on with an unfinished run.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model there.")] = False,
) -> None:
    """Train a model on photos and questions."""
    try:
        run = lookwhere.train(**locals()).run
    except KeyboardInterrupt:
        log.warning("Stopped and saved (but for LoRA). Add --resume to the command to go on.")
        raise
    if run and in_main_process():
        print(f"{run}\nThe model is in {out}.")


@app.command()
def predict(
    data: Data,
    out: Annotated[Path, Option(help="A .jsonl, .csv, .tsv or .xlsx file to write.")],
    model: Folder = None,
    split: Split = None,
    format: Annotated[str | None, Option(help="vqa or gqa: that server's JSON.")] = None,
    min_confidence: Floor = 0.0,
    settings: File = None,
) -> None:
    """Answer a data folder's questions."""
    loaded = lookwhere.load(model, settings=settings)
    rows = loaded.predict(
        data, out, split=split, format=format, min_confidence=min_confidence, shared=True
    )
    if in_main_process():
        log.info(f"Wrote {len(rows):,} answers to {out}.")


@app.command()
def score(
    predictions: Annotated[Path, Argument(help="Ours, or a server's JSON.", exists=True)],
    data: Data,
    split: Split = None,
    resplit: Resplit = False,
    settings: File = None,
    as_json: Json = False,
) -> None:
    """Score a file of predictions."""
    result = lookwhere.score(predictions, data, split=split, resplit=resplit, settings=settings)
    show(result, as_json, printing.scores)


@app.command("eval")
def evaluate(
    data: Data,
    model: Folder = None,
    split: Annotated[str, Option(help="train, val, test or all.")] = "test",
    grounding: Annotated[bool | None, Option(help="Measure FPVG; on, except for vlm.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML report.")] = None,
    settings: File = None,
    as_json: Json = False,
) -> None:
    """Measure a model's accuracy, calibration and grounding."""
    loaded = lookwhere.load(model, settings=settings)
    result = loaded.eval(data, split=split, grounding=grounding, report=report, shared=True)
    if in_main_process():
        show(result, as_json, printing.scores)


@app.command()
def study(
    name: Annotated[
        str,
        Argument(
            help="annotations, strategies, graphs, bayes, masking, triplet, triplet-practice."
        ),
    ],
    data: Data,
    out: Annotated[Path, Option(help="A folder for the results; finished cells are skipped.")],
    seeds: Annotated[int, Option(min=1)] = 3,
    folds: Annotated[int, Option(help="Cross-validate by photo.", min=1)] = 1,
    backbones: Annotated[str | None, Option(help="Only these, between commas.")] = None,
    subsets: Annotated[str | None, Option(help="Any of all,color,there,combined.")] = None,
    preset: Preset = None,
    settings: File = None,
) -> None:
    """Run one of the papers' tables, with controls."""
    print(lookwhere.study(**locals()))


@app.command()
def attention(
    photo: Annotated[Path, Argument(exists=True)],
    question: Text,
    model: Annotated[list[Path], Option(help="A model folder; repeat to compare.", exists=True)],
    out: Annotated[Path, Option(help="A .png, .svg or .pdf to write.")],
    choice: Choices = None,
    regions: Boxes = None,
    layer: Annotated[int, Option(help="From 0; negative counts from the last.")] = -1,
    head: Annotated[int | None, Option(help="From 0; by default, the mean of all.")] = None,
) -> None:
    """Draw attention as heat maps, models side by side; with choices, a map for each."""
    from lookwhere.app.figures import draw_attention

    draw_attention(out, photo, question, model, choice or (), regions, layer=layer, head=head)


@app.command()
def serve(
    model: Folder = None,
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    host: Annotated[str, Option(help="By default, only this machine can connect.")] = "127.0.0.1",
) -> None:
    """Serve a web page and a JSON API."""
    from lookwhere.app.server import serve as run

    run(lookwhere.load(model), host, port)


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Empty it.")] = False) -> None:
    """Show the cache of parses, features and detections."""
    if clear:
        store.clear()
    print(store.cache_folder())
    for kind, size in store.sizes().items():
        print(f"  {kind:<16} {size / 1e6:10,.1f} MB")


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printing.plain(record.getMessage())


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # a terminal may lack a character of the user's
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    if sys.argv[1:2] in (["ask"], ["links"]):
        # A short run would spend a third of its time searching its libraries for garbage.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        app()
    except LookwhereError as error:
        log.error(f"error: {error}")
        sys.exit(2)
    except (OSError, sqlite3.OperationalError, SafetensorError) as error:  # such as a full disk
        log.error(f"error: {error}. Finished work is kept: mend this, and run the command again.")
        sys.exit(2)
