"""What the `vlm` backbone adds to training focus: the pretrained model, and their blend."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from lookwhere.answering.answer import Answerer
from lookwhere.answering.blend import Blend
from lookwhere.answering.blended import BlendedModel
from lookwhere.answering.metrics import credit, percent
from lookwhere.answering.pretrained import PretrainedModel
from lookwhere.answering.trained import TrainedModel
from lookwhere.core import runtime
from lookwhere.core.cache import digest
from lookwhere.core.console import log
from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Dataset, Question
from lookwhere.core.settings import Settings
from lookwhere.data.answers import normalise
from lookwhere.training import lora
from lookwhere.training.blending import Marked, fit_rule
from lookwhere.training.calibration import FEWEST
from lookwhere.vision.tiles import smolvlm

MOST = 600  # val questions that the pretrained model is asked
LENT = 5  # one training photo in so many, where val has too few questions
NEW_ANSWERS = 20  # an unseen answer is taken to be one of about so many that might have come
# Rough seconds on two cores with bf16, for a model of DEFAULT_BYTES.
ENCODE, DETECT, FOCUS_STEP, TILE, ASK, LORA_STEP = 0.07, 0.25, 0.001, 0.4, 0.1, 0.4
DEFAULT_BYTES = 513e6


def with_enough_held_out(
    training: list[Question], validation: list[Question]
) -> tuple[list[Question], list[Question]]:
    """Only held-out questions show which model to trust, so training lends some if val has few."""
    families = sorted({_family(question) for question in training}, key=digest)
    lent = set(families[: min(len(families) // LENT, MOST)])
    moved = [question for question in training if _family(question) in lent]
    if len(validation) >= FEWEST or len(validation) + len(moved) < FEWEST:
        return training, validation
    log.warning(
        f"val has only {len(validation)} questions, so {len(moved)} of train's are held out to "
        "weigh the two models and calibrate them. They are not trained on."
    )
    return [q for q in training if _family(q) not in lent], [*validation, *moved]


def announce(
    dataset: Dataset,
    settings: Settings,
    training: Sequence[Question],
    validation: Sequence[Question],
) -> None:
    """Say how long training is likely to take. What would stop it at its end stops it now."""
    photos = [dataset.photos[name] for name in {q.photo for q in [*training, *validation]}]
    if unseen := sorted(photo.name for photo in photos if photo.source is None):
        raise LookwhereError(
            f"The vlm backbone needs the photos themselves, and {unseen[0]} has only imported "
            "features. Add the photos, or use --backbone focus."
        )
    folder, _ = smolvlm(settings.vlm.model)
    size = sum(file.stat().st_size for file in folder.glob("*.safetensors")) / DEFAULT_BYTES

    regions = settings.vision.regions
    bare = sum(regions == "detected" or (regions == "auto" and not p.regions) for p in photos)
    steps = len(training) * settings.training.epochs
    focus = ENCODE * len(photos) + DETECT * bare + FOCUS_STEP * steps
    asked = [*_sample(validation), *(training if settings.vlm.lora else ())]
    tiles = len({question.photo for question in asked}) + len(asked) / 4  # some questions zoom
    pretrained = TILE * tiles + ASK * len(asked)
    if settings.vlm.lora:
        pretrained += LORA_STEP * len(training) * lora.epochs(len(training))

    speed = 20 if runtime.device().type == "cuda" else (torch.get_num_threads() / 2) ** 0.7
    speed /= 1 if runtime.precision(settings.precision) == torch.bfloat16 else 3
    log.info(
        f"Training vlm is likely to take {_duration((focus + size * pretrained) / speed)}, less "
        f"where the cache has the photos. `--backbone focus` takes {_duration(focus / speed)}, "
        "and answers several times faster."
    )


def finish(
    focus: TrainedModel,
    dataset: Dataset,
    training: Sequence[Question],
    validation: Sequence[Question],
    out: Path | None,
) -> tuple[Answerer, float | None]:
    """The blended model, and its cross-validated accuracy on the val questions it was asked."""
    pretrained = PretrainedModel(focus.settings, focus.scenes)
    if focus.settings.vlm.lora:
        factors = lora.train(pretrained, dataset, training)
        pretrained = PretrainedModel(focus.settings, focus.scenes, factors)
    # Good and Turing's estimate: answers are new about as often as they were seen just once.
    counts = Counter(normalise(question.answer or "") for question in training)
    new = (Counter(counts.values())[1] + 0.5) / (len(training) + 1)
    model = BlendedModel(focus, pretrained, Blend(unseen=new / NEW_ANSWERS))

    asked = _sample(validation)
    opinions = model.opinions([dataset.query(question) for question in asked]) if asked else []
    marked: dict[str, list[Marked]] = {"open": [], "choices": []}
    for question, one in zip(asked, opinions, strict=True):
        credits = np.array([credit(answer, question) for answer in one.ballot.answers])
        form = "choices" if question.choices else "open"
        marked[form].append(Marked(one.ballot, credits, question.photo))
    earned = []
    for form, some in marked.items():
        rule, own = fit_rule(some)
        model.blend = model.blend.model_copy(update={form: rule})
        earned += own
    if out:
        model.save(out)
    return model, percent(earned) if earned else None


def _family(question: Question) -> str:
    return question.family or question.photo


def _sample(validation: Sequence[Question]) -> list[Question]:
    """Whole photos, whose questions share a tile, from all through the split."""
    return sorted(validation, key=lambda question: digest(question.photo))[:MOST]


def _duration(seconds: float) -> str:
    if seconds < 90:
        return "about a minute"
    minutes = round(seconds / 60)
    return f"about {minutes} minutes" if minutes < 120 else f"about {round(minutes / 60)} hours"
