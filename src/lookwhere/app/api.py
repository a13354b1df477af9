"""The Python API, which the command calls. Input is checked before any large library loads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lookwhere.app import inputs
from lookwhere.app.inputs import PathLike, SettingsLike
from lookwhere.app.model import Model
from lookwhere.core.errors import LookwhereError
from lookwhere.training import recipes, run_folder

if TYPE_CHECKING:
    from lookwhere.app.shown import ShownAnswer


def load(folder: PathLike | None = None, *, settings: SettingsLike = None) -> Model:
    """The model in a folder that `train` wrote or, without one, the pretrained model."""
    return Model(None if folder is None else Path(folder), inputs.changes(settings))


def ask(photo: Any, question: str, *, model: PathLike | None = None, **options: Any) -> ShownAnswer:
    """One question about one photo. To ask several, keep what `load` gives."""
    return load(model).ask(photo, question, **options)


def train(
    data: PathLike,
    out: PathLike,
    *,
    backbone: str | None = None,
    guide: str | Sequence[str] | None = None,
    graphs: str | Sequence[str] | None = None,
    control: str | None = None,
    preset: str | None = None,
    settings: SettingsLike = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    resplit: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> Model:
    """Train on the folder `data` and write the model folder `out`. `.run` is the summary."""
    folder = Path(out)
    flags = {
        "backbone": backbone,
        "guides": inputs.names(guide),
        "graphs": inputs.names(graphs),
        "control": control,
        "seed": seed,
        "training": inputs.given(epochs=epochs, batch_size=batch_size),
        "data": inputs.given(resplit=resplit or None),
    }
    if 0 in (epochs, batch_size):
        raise LookwhereError("Epochs and the batch size should be at least 1, or left out.")
    # Adding --resume to a command that had --overwrite goes on with the run that it began.
    overwrite = overwrite and not (resume and run_folder.is_unfinished(folder))
    begun = run_folder.begun_with(folder) if resume and not overwrite else {}
    chosen = recipes.resolve(begun, inputs.changes(settings), inputs.given(**flags), preset=preset)
    run_folder.check_free(folder, resume=resume, overwrite=overwrite)
    dataset = inputs.dataset(data, chosen.data)

    from lookwhere.training.run import train as run

    return Model(folder, {}, run(dataset, chosen, folder, overwrite=overwrite))


def links(
    question: str,
    regions: Sequence[str] = (),
    *,
    answer: str | None = None,
    preset: str | None = None,
    settings: SettingsLike = None,
) -> dict[str, Any]:
    """A question's keywords, and their links to regions of these names."""
    from lookwhere.core.structure import named_links
    from lookwhere.structure.linker import Linker

    question, names = inputs.text(question, "question"), inputs.region_names(regions)
    linker = Linker(recipes.resolve(inputs.changes(settings), preset=preset).links)
    (structure,) = linker.link([question], [names])
    result: dict[str, Any] = {
        "keywords": [keyword.text for keyword in structure.parse.keywords],
        "links": [
            link._asdict() for link in named_links(structure, names) if link.measure != "fallback"
        ],
    }
    if answer is not None:
        (numbers,) = linker.answer_regions([inputs.text(answer, "answer")], [names])
        result["answer_regions"] = [names[number - 1] for number in numbers]
    return result


def check(data: PathLike, *, settings: SettingsLike = None) -> dict[str, Any]:
    """What is usable in a data folder, and what is wrong with the rest. No model loads."""
    from lookwhere.data.check import check as check_data

    report = check_data(Path(data), recipes.resolve(inputs.changes(settings)).data)
    return {**report, "problems": [asdict(problem) for problem in report["problems"]]}


def score(
    predictions: PathLike | Mapping[str, str],
    data: PathLike,
    *,
    split: str | None = None,
    resplit: bool = False,
    settings: SettingsLike = None,
) -> dict[str, Any]:
    """The accuracy of a predictions file. Without `split`, on the splits that it answers."""
    from lookwhere.answering import metrics
    from lookwhere.data.predictions import read_predictions

    given = predictions if isinstance(predictions, Mapping) else read_predictions(Path(predictions))
    flags = {"data": inputs.given(resplit=resplit or None)}
    reading = recipes.resolve(inputs.changes(settings), flags).data
    dataset = inputs.dataset(data, reading, photos=False)
    questions = inputs.questions(dataset, split, answered=True)
    splits = {question.split for question in questions if question.id in given}
    if not splits:
        raise LookwhereError(
            f"No prediction has the id of a question in {data}, such as {questions[0].id!r}. "
            "Score them against the data that they were made from."
        )
    questions = [question for question in questions if question.split in splits]
    missing = sum(question.id not in given for question in questions)
    return {**metrics.score(given, questions), "missing": missing}


def study(
    name: str,
    data: PathLike,
    out: PathLike,
    *,
    seeds: int = 3,
    folds: int = 1,
    backbones: str | Sequence[str] | None = None,
    subsets: str | Sequence[str] | None = None,
    preset: str | None = None,
    settings: SettingsLike = None,
) -> str:
    """Run a study's grid, write its tables and plot to `out`, and give the Markdown table."""
    from lookwhere.studies.study import study as run

    return run(
        name,
        Path(data),
        Path(out),
        seeds=seeds,
        folds=folds,
        backbones=inputs.names(backbones),
        subsets=inputs.names(subsets),
        preset=preset,
        changes=inputs.changes(settings),
    )
