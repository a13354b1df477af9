"""Photos and boxes to `focus` answers on a cold cache, against the paper's recipe for features."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import timm
import torch
from training import timed

import lookwhere
from lookwhere.core import runtime
from lookwhere.data.photos import pixels
from lookwhere.data.read import read

SAMPLE = 5  # photos whose crops are encoded; the cost of a crop does not depend on what it shows


def recipe(photos):
    """Seconds a crop. Speed does not depend on the weights, so they are random."""
    model = timm.create_model("wide_resnet101_2", num_classes=0).eval().to(runtime.device())

    @torch.inference_mode()
    def encode(photo):
        image = pixels(photo)
        corners = [(x, y, x + w + 1, y + h + 1) for x, y, w, h in photo.all_boxes.tolist()]
        crops = np.stack([image.crop(box).resize((224, 224)) for box in corners])
        return len(model(torch.from_numpy(crops).to(runtime.device()).permute(0, 3, 1, 2) / 255))

    encode(photos[0])
    seconds, counts = timed(lambda: [encode(photo) for photo in photos[1 : SAMPLE + 1]])
    return seconds / sum(counts)


def rows(model: Path, data: Path):
    """Our side includes loading the models, parsing, linking and answering."""
    with TemporaryDirectory() as cold, patch.dict(os.environ, LOOKWHERE_CACHE=cold):
        ours, _ = timed(lambda: lookwhere.load(model).predict(data))
    photos = list(read(data).photos.values())
    crops = sum(len(photo.regions) + 1 for photo in photos)
    work = f"{data.name}'s photos and boxes to focus answers, cold cache"
    yield work, "wide_resnet101_2 in fp32 on every crop", crops * recipe(photos), ours
