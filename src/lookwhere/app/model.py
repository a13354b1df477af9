"""A model as users hold it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

from lookwhere.app import inputs
from lookwhere.app.inputs import PathLike, RegionsLike
from lookwhere.app.opening import ModelSource
from lookwhere.core import launch
from lookwhere.core.console import log
from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Photo, Question
from lookwhere.core.settings import DataSettings
from lookwhere.data import submissions
from lookwhere.data.paths import as_path, optional_path
from lookwhere.data.photos import photos_in
from lookwhere.data.predictions import check_apart, check_destination, write_predictions
from lookwhere.data.read import as_source
from lookwhere.data.regions import RegionFile
from lookwhere.data.sheets import DOUBT
from lookwhere.data.splits import group_of
from lookwhere.data.tables import DataFrame
from lookwhere.explain.formats import check_format
from lookwhere.methods import registry

if TYPE_CHECKING:
    from lookwhere.answering.answer import Answer, Answerer, AttentionMaps
    from lookwhere.answering.guarded import GuardedModel
    from lookwhere.app.shown import ShownAnswer
    from lookwhere.methods.run import Run

# Data is read and split as it was in training, but nothing that training dropped is dropped.
READING = {"columns", "region_text", "answer_boxes", "features", "resplit", "max_words"}


class FoundRegion(NamedTuple):
    name: str
    box: tuple[float, ...]  # x, y, width and height
    score: float
    kind: str = "thing"


class Model:
    """A trained model or a pretrained one. Its weights load when it is first asked."""

    def __init__(self, source: ModelSource, device: str | None = None, run: Run | None = None):
        self.source, self.folder, self.device, self.run = source, source.folder, device, run
        self._answerer: GuardedModel | None = None
        self._opening = Lock()

    @property
    def name(self) -> str:
        if not self.folder:
            return self.source.settings.vlm.model
        return self.source.hub_name or self.folder.resolve().name

    @property
    def questions(self) -> tuple[str, ...]:
        """The questions that training asked of many photos, each with its choices in brackets."""
        if not self.folder:
            return ()

        from lookwhere.networks import folder, layout

        return tuple(folder.read_description(layout.current(self.folder)).questions)

    @property
    def answerer(self) -> GuardedModel:
        from lookwhere.answering.guarded import GuardedModel
        from lookwhere.core import runtime

        with self._opening, runtime.using(self.device):
            if self._answerer is None:
                model = self.run.model if self.run else self.source.open()
                self._answerer = GuardedModel(model, self.device)
            return self._answerer

    def ask(
        self,
        photo: Any,
        question: str,
        *,
        choices: Sequence[str] = (),
        regions: RegionsLike = None,
        min_confidence: float = 0.0,
    ) -> ShownAnswer:
        """Answer one question.

        Args:
            photo: A path, a file's bytes, a PIL image or an array.
            question: In English. It may end in its choices, as in `Which is it? [cat|dog]`.
            choices: Two or more answers to choose from.
            regions: Your own boxes in place of found ones: a file, or (name, box) pairs.
            min_confidence: Below this, the answer is None.
        """
        inputs.check_confidence(min_confidence, "min_confidence")
        query = inputs.query(inputs.photo(photo, regions), question, choices)
        self.check_choices(query.choices)
        return self._shown(self.answerer.answer([query])[0], min_confidence)

    def find(self, photo: Any, *things: str | Sequence[str]) -> list[FoundRegion]:
        """The boxes of each named thing, surest first. They can be given to `ask` as regions."""
        from lookwhere.looking.things import likeliest_count

        listed: list[Any] = [
            name for part in things for name in (part if isinstance(part, list | tuple) else [part])
        ]
        if not (names := inputs.region_names(listed)):
            raise LookwhereError("Name at least one thing to find.")
        opened, regions = inputs.photo(photo), []
        with self.answerer.running():
            for name in dict.fromkeys(names):
                found = self.answerer.scenes.finder.detector.instances(opened, name.lower())
                boxes = found.regions.boxes.astype(float).round(2).tolist()
                regions += [
                    FoundRegion(name, tuple(boxes[place]), found.regions.scores[place] or 0)
                    for place in range(likeliest_count(found))
                ]
        return regions

    def ask_folder(
        self,
        folder: PathLike,
        question: str,
        *,
        choices: Sequence[str] = (),
        regions: PathLike | None = None,
        min_confidence: float = 0.0,
    ) -> dict[str, ShownAnswer]:
        """One question to every photo in a folder, by file name. The options are `ask`'s."""
        inputs.check_confidence(min_confidence, "min_confidence")
        queries, paths = {}, photos_in(as_path(folder, "folder"))
        boxes = RegionFile(file) if (file := optional_path(regions, "regions")) else None
        for path in paths:
            photo = None
            try:
                photo = inputs.photo(path)
                photo = replace(photo, regions=boxes.of(photo)) if boxes else photo
            except LookwhereError as error:  # a photo that only lacks boxes goes on without
                log.warning(error)
            if photo:
                queries[path.relative_to(folder).as_posix()] = inputs.query(
                    photo, question, choices
                )
        if not queries:
            raise LookwhereError(f"{folder} holds no photo that can be read.")
        self.check_choices(next(iter(queries.values())).choices)
        answers = zip(queries, self.answerer.answer_readable(list(queries.values())), strict=True)
        shown = {name: self._shown(answer, min_confidence) for name, answer in answers if answer}
        if len(shown) < len(paths):
            log.warning(f"{len(paths) - len(shown)} of {len(paths)} photos could not be read.")
        return shown

    def survey(
        self,
        photos: PathLike,
        questions: str | Sequence[str] = (),
        out: PathLike | None = None,
        *,
        doubt: float = DOUBT,
        refresh: bool = False,
        shared: bool = False,
    ) -> list[dict[str, Any]]:
        """A row for each photo and each PDF's page, with each question as a key.

        Args:
            photos: A folder, with any subfolders.
            questions: Each may end in its choices. By default, the sheet's or the model's own.
            out: A .xlsx, .csv, .tsv, .jsonl or .parquet sheet to write, or to add to.
            doubt: Below this confidence, an answer is marked as doubtful.
            refresh: Ask again what no person has checked in `out`.
            shared: All the processes of a launcher make this call, and divide the photos. The
                first one gets the rows.
        """
        from lookwhere.app.surveying import survey_into
        from lookwhere.survey.run import rows_of

        with TemporaryDirectory() as scratch:
            sheet = optional_path(out, "out") or Path(scratch, "survey.jsonl")
            summary = survey_into(
                self,
                as_path(photos, "photos"),
                questions,
                sheet,
                doubt=doubt,
                refresh=refresh,
                shared=shared,
            )
            return rows_of(sheet) if summary else []

    def attention(
        self, photo: Any, question: str, *, choices: Sequence[str] = (), regions: RegionsLike = None
    ) -> AttentionMaps:
        """The raw attention weights at every site."""
        query = inputs.query(inputs.photo(photo, regions), question, choices)
        return self.answerer.attention(query)

    def predict(
        self,
        data: PathLike | DataFrame,
        out: PathLike | None = None,
        *,
        photos: PathLike | None = None,
        split: str | None = None,
        format: str | None = None,
        min_confidence: float = 0.0,
        shared: bool = False,
    ) -> list[dict[str, Any]]:
        """A row for each question whose photo can be read.

        Args:
            data: A data folder, a table of questions or a DataFrame.
            out: A .jsonl, .csv, .tsv, .xlsx or .parquet file to write the rows to.
            photos: The folder of a table's or a DataFrame's photos.
            split: Only the questions of "train", "val" or "test".
            format: "vqa" or "gqa", to write that evaluation server's JSON.
            min_confidence: Below this, an answer is None.
            shared: All the processes of a launcher make this call, and divide the photos.
        """
        inputs.check_confidence(min_confidence, "min_confidence")
        if out := optional_path(out, "out"):
            check_destination(out, format)
            if isinstance(source := as_source(data), Path):
                check_apart(out, source)
        reading = submissions.settings_for(self._data_settings(READING), format, split)
        dataset = inputs.dataset(data, reading, photos, answers=False)
        questions = inputs.questions(dataset, split)

        from lookwhere.answering.predictions import predict

        with self.answerer.running():
            answers = predict(self._sharing(shared), dataset, questions)
        answered = [question for question in questions if question.id in answers]
        learned = self._learned([dataset.photos[q.photo] for q in answered if q.split == "test"])
        rows = [
            _question_fields(question, dataset.has_splits)
            | replace(answers[question.id], min_confidence=min_confidence).to_json()
            | ({"learned": True} if dataset.photos[question.photo] in learned else {})
            for question in answered
        ]
        if out and (not shared or launch.in_main_process()):
            written = submissions.completed(rows, questions) if format else rows
            write_predictions(Path(out), written, format)
        return rows

    def eval(
        self,
        data: PathLike | DataFrame,
        *,
        photos: PathLike | None = None,
        split: str = "test",
        grounding: bool | None = None,
        report: PathLike | None = None,
        shared: bool = False,
    ) -> dict[str, Any]:
        """Accuracy, calibration and more. `data`, `photos` and `shared` are as for `predict`.

        Args:
            split: "train", "val", "test" or "all". `test` leaves out what the model learned from.
            grounding: Measure FPVG, in two more passes. By default only quick models do.
            report: An HTML file to write.
        """
        if report := optional_path(report, "report"):
            check_format(report, (".html",))
        dataset = inputs.dataset(data, self._data_settings({*READING, "subset"}), photos)
        questions = inputs.questions(dataset, split, answered=True)

        from lookwhere.evaluation.evaluation import evaluate
        from lookwhere.networks.folder import unseen_questions

        left_out: int | None = 0
        if self.folder and split == "test":
            questions, left_out = unseen_questions(self.folder, dataset, questions)
        if grounding is None:
            method = registry.method_named(self.answerer.settings.backbone)
            grounding = bool(self.folder) and method.quick_answers
        with self.answerer.running():
            evaluation = evaluate(self._sharing(shared), dataset, questions, grounding=grounding)
        if report and (not shared or launch.in_main_process()):
            from lookwhere.explain.report import write_report

            write_report(Path(report), evaluation, self.folder)
        return evaluation.summary | {"left_out": left_out}

    def _sharing(self, shared: bool) -> Answerer:
        if not (shared and launch.launched()):
            return self.answerer

        from lookwhere.answering.shared import SharedModel

        return SharedModel(self.answerer)

    def _data_settings(self, kept: set[str]) -> DataSettings:
        """Training's, unless the user now gives others."""
        given = self.source.settings.data
        trained = self.answerer.settings.data.model_dump(include=kept) if self.folder else {}
        chosen = DataSettings(**trained | given.model_dump(exclude_unset=True))
        if chosen.resplit:
            log.info("The photos are split anew, as data.resplit says.")
        if chosen.subset != "all":
            log.info(f"Only the subset {chosen.subset!r} is taken, as data.subset says.")
        return chosen

    def _learned(self, photos: Sequence[Photo]) -> set[Photo]:
        """Those of the photos that the model learned from, as far as it knows."""
        from lookwhere.networks.folder import learned_photos

        record = learned_photos(self.folder) if self.folder and photos else None
        return record.among(set(photos)) if record else set()

    def check_choices(self, choices: Sequence[str]) -> None:
        """Refuse choices that this model cannot score."""
        if unknown := self.answerer.unknown(choices):
            raise LookwhereError(
                f"This model cannot score {', '.join(map(repr, unknown))}: it knows only the "
                "answers that it was trained on. Use a model trained on choices, the focus or vlm "
                "backbone, or the pretrained model."
            )

    def _shown(self, answer: Answer, min_confidence: float) -> ShownAnswer:
        from lookwhere.app.shown import ShownAnswer

        fields = vars(replace(answer, min_confidence=min_confidence))
        return ShownAnswer(**fields, model=self.answerer)


def _question_fields(question: Question, has_splits: bool) -> dict[str, Any]:
    """All that training needs of a question, so that corrected predictions lose nothing."""
    fields = {"id": question.id, "image": question.photo, "question": question.text}
    optional = {
        "choices": list(question.choices),
        "type": question.type,
        "split": question.split if has_splits else "",
        "group": group_of(question.family),
    }
    return fields | {name: value for name, value in optional.items() if value}
