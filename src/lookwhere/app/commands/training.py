"""Commands that train."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import lookwhere
from lookwhere.app import printing
from lookwhere.app.commands.options import Data, Device, Endpoint, File, Photos, Preset, Resplit
from lookwhere.core.console import log
from lookwhere.core.launch import in_main_process

app = typer.Typer()


@app.command()
def train(
    data: Data,
    out: Annotated[Path, Option(help="The model folder to write.")],
    photos: Photos = None,
    model: Annotated[str | None, Option(help="The vision-language model to build on.")] = None,
    endpoint: Endpoint = None,
    backbone: Annotated[
        str | None,
        Option(
            help="vlm (the default), focus, mcan, mmnasnet, lxmert, mfb, triplet, "
            "or your own package.module:Class."
        ),
    ] = None,
    guide: Annotated[
        str | None, Option(help="none, or any of mask,direct,indirect,package.module:Class.")
    ] = None,
    graphs: Annotated[str | None, Option(help="Any of w2w,w2r,r2r.")] = None,
    control: Annotated[
        str | None, Option(help="shuffled, moved, question, names or choices.")
    ] = None,
    preset: Preset = None,
    settings: File = None,
    epochs: Annotated[int | None, Option(help="By default, to suit the data's size.")] = None,
    batch_size: int | None = None,
    seed: int | None = None,
    resplit: Resplit = False,
    resume: Annotated[bool, Option("--resume", help="Go on with an unfinished run.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model there.")] = False,
    track: Annotated[str | None, Option(help="tensorboard or wandb.")] = None,
    device: Device = None,
) -> None:
    """Train a model on photos and questions."""
    try:
        run = lookwhere.train(**locals()).run
    except KeyboardInterrupt:
        log.warning("Stopped and saved. Add --resume to the command to go on.")
        raise
    if run and in_main_process():
        print(printing.plain(f"{run}\nThe model is in {out}."))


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
    backbones: Annotated[
        str | None,
        Option(
            "--backbones",
            "--backbone",
            help="Only these, between commas; also package.module:Class.",
        ),
    ] = None,
    guide: Annotated[str | None, Option(help="Add a row for each package.module:Class.")] = None,
    rows: Annotated[Path | None, Option(help="A TOML file of more rows.", exists=True)] = None,
    subsets: Annotated[str | None, Option(help="Any of all,color,there,combined.")] = None,
    preset: Preset = None,
    settings: File = None,
    device: Device = None,
) -> None:
    """Run one of the papers' tables, with controls."""
    print(lookwhere.study(**locals()))
