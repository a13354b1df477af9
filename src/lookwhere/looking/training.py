"""What the `vlm` method fits after focus: LoRA and the probe, and where the rule starts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from lookwhere.core.cache import digest
from lookwhere.core.chunks import chunks
from lookwhere.core.console import log, progress
from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Dataset, Query, Question
from lookwhere.core.settings import Settings
from lookwhere.data.answers import normalise
from lookwhere.data.folds import family_of
from lookwhere.engines.choose import choose_engine
from lookwhere.engines.general.engine import TransformersEngine
from lookwhere.looking.classifier import NEW_ANSWERS, unseen_share
from lookwhere.looking.learned import Training
from lookwhere.looking.looks import Look
from lookwhere.looking.lora import LoraTask
from lookwhere.looking.model import CHUNK, PretrainedModel
from lookwhere.looking.probe import Probe
from lookwhere.looking.rule import Rules, rules_for
from lookwhere.networks.calibration import FEWEST
from lookwhere.networks.loop import Task
from lookwhere.networks.trained import TrainedModel

ASKED = 600  # held-out questions that fit the rule, or a sixth of `vlm.probe` if that is more
LENT = 5  # one training photo in so many, where val has too few questions
STARTING_WEIGHTS = {"focus": 0.5, "probe": 1.0}  # of the sources that the shipped rule lacks


def can_cross_validate(dataset: Dataset, settings: Settings) -> bool:
    """An adapter, or a detector that learns from boxes, is trained once, on every fold."""
    return settings.vlm.cross_validate and not settings.vlm.lora and not dataset.has_boxes


def with_enough_held_out(
    training: list[Question], validation: list[Question]
) -> tuple[list[Question], list[Question]]:
    """Only held-out questions show which model to trust, so training lends some if val has few."""
    families = sorted({family_of(question) for question in training}, key=digest)
    lent = set(families[: min(len(families) // LENT, ASKED)])
    moved = [question for question in training if family_of(question) in lent]
    if len(validation) >= FEWEST or len(validation) + len(moved) < FEWEST:
        return training, validation
    log.warning(
        f"val has only {len(validation)} questions, so {len(moved)} of train's are held out to "
        "weigh the two models and calibrate them. They are not trained on."
    )
    return [q for q in training if family_of(q) not in lent], [*validation, *moved]


def check(dataset: Dataset, settings: Settings, questions: Sequence[Question]) -> None:
    """What would stop training at its end stops it now."""
    if unseen := sorted(q.photo for q in questions if dataset.photos[q.photo].source is None):
        raise LookwhereError(
            f"The vlm backbone needs the photos themselves, and {unseen[0]} has only imported "
            "features. Add the photos, or use --backbone focus."
        )
    engine = choose_engine(settings)
    if settings.vlm.lora and not isinstance(engine, TransformersEngine):
        raise LookwhereError(
            f"LoRA needs a chat model on this machine, and {settings.vlm.model!r} is none. Set "
            "vlm.lora to 0, or name another model."
        )


def adapted(
    model: PretrainedModel,
    dataset: Dataset,
    training: Sequence[Question],
    train: Callable[[Task], object],
) -> PretrainedModel:
    """The model with a LoRA adapter, if the settings ask for one."""
    settings = model.settings
    if not (settings.vlm.lora and isinstance(engine := model.engine.engine, TransformersEngine)):
        return model
    looks = list(_first_looks(model, [dataset.query(question) for question in training]))
    task = LoraTask(engine, settings, looks, [question.answer or "" for question in training])
    train(task)
    return PretrainedModel(settings, model.scenes, task.adapter())  # which loads the weights again


def learn(
    model: PretrainedModel,
    dataset: Dataset,
    focus: TrainedModel,
    training: Sequence[Question],
    probed: Sequence[Question],
) -> Training:
    """`training` are the questions that `focus` learned, and `probed` those for the probe."""
    unseen = unseen_share([normalise(question.answer or "") for question in training])
    return Training(focus, fit_probe(model, dataset, probed), unseen / NEW_ANSWERS)


def fit_probe(
    model: PretrainedModel, dataset: Dataset, questions: Sequence[Question]
) -> Probe | None:
    if not (questions and model.engine.embeds):
        return None
    queries = [replace(dataset.query(question), choices=()) for question in questions]
    states, kinds = [], []
    with progress("Showing the pretrained model", len(queries), "questions") as advance:
        for looks in chunks(_first_looks(model, queries), model.engine.batch_size):
            states += model.engine.states([look.request for look in looks]) or []
            kinds += [look.prompt.kind for look in looks]
            advance(len(looks))
    return Probe.fit(np.stack(states), kinds, [question.answer or "" for question in questions])


def _first_looks(model: PretrainedModel, queries: Sequence[Query]) -> Iterator[Look]:
    for chunk in chunks(queries, CHUNK):
        yield from (model.observer.plan(scene).first for scene in model.scenes.make(chunk))


def starting_rules(settings: Settings) -> Rules:
    return rules_for(settings.vlm).with_weights(STARTING_WEIGHTS)
