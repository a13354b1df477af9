"""The engines, the detector and the encoders give on a GPU what they give on the CPU."""

import numpy as np
import pytest
import torch
from engines import tiny_models

import lookwhere
from lookwhere.core import runtime
from lookwhere.core.records import Query
from lookwhere.core.settings import MINILM, VisionSettings
from lookwhere.data.read import read
from lookwhere.engines.cached import CachedEngine
from lookwhere.engines.general.engine import TransformersEngine
from lookwhere.engines.protocol import Request, Word
from lookwhere.engines.smolvlm.engine import SmolVlmEngine
from lookwhere.engines.view import View
from lookwhere.looking.lora import LoraTask
from lookwhere.looking.model import PretrainedModel
from lookwhere.methods.recipes import resolve
from lookwhere.structure.encoder import mean_states
from lookwhere.vision.features import Encoder
from lookwhere.vision.owl import Owl
from lookwhere.vision.text import embed_text
from lookwhere.vision.windows import Window

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("gpu")]


@pytest.fixture(scope="module")
def dataset(data):
    return read(data)


@pytest.fixture(scope="module")
def photos(dataset):
    return list(dataset.photos.values())[:3]


@pytest.fixture
def on_both(gpu, tmp_path):
    """What the work gives on the CPU and on the GPU, each with a cold cache."""

    def results(work):
        for place, device in enumerate(("cpu", gpu)):
            exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
            with pytest.MonkeyPatch.context() as patch, runtime.using(device), exact:
                patch.setenv("LOOKWHERE_CACHE", str(tmp_path / str(place)))
                with torch.no_grad():
                    result = work()
            yield result

    return results


def assert_near(found, expected, share=2e-3):
    found, expected = (np.concatenate([np.ravel(x) for x in all]) for all in (found, expected))
    difference = found.astype(float) - expected
    assert np.linalg.norm(difference) <= share * np.linalg.norm(expected.astype(float))


@pytest.mark.parametrize("family", [*tiny_models.FAMILIES, "smolvlm", "fast"])
def test_an_engine(family, small_vlm, photos, on_both, tmp_path):
    known = family in tiny_models.FAMILIES
    folder = tiny_models.save(family, tmp_path / family) if known else small_vlm
    requests = [
        Request(views, text, 4, (Word(0, 3),))
        for photo in photos
        for whole in [View(photo, (0, 0, photo.width, photo.height))]
        for views in ((whole,), (whole, View(photo, (10, 20, 70, 80), small=True)))
        for text in ("Why?", "What color is the ball?")
    ]

    def work():
        kind = SmolVlmEngine if family == "fast" else TransformersEngine
        engine = CachedEngine(kind(str(folder), torch.float32))
        replies = [replies[0] for replies in engine.generate(requests, 3) if replies]
        return [reply.text for reply in replies], [
            [reply.log_probability for reply in replies],
            engine.score([(request, reply) for request in requests for reply in ("dark red", "2")]),
            engine.states(requests),
            [heatmap.weights for heatmap in engine.heatmaps(requests)],
            [engine.attention(requests[3]).weights],
        ]

    (expected_texts, expected), (texts, found) = on_both(work)
    assert texts == expected_texts
    for ours, theirs in zip(found, expected, strict=True):
        assert_near(ours, theirs, 0.01)


def test_loras_loss_and_gradients(small_vlm, dataset, gpu):
    vlm = {"model": str(small_vlm), "lora": 2}
    settings = resolve({"vlm": vlm, "guides": ["mask", "direct"], "precision": "fp32"})
    results = []
    for device in ("cpu", gpu):
        with runtime.using(device):
            model = PretrainedModel(settings)
            [scene] = model.scenes.make([dataset.query(dataset.questions[0])])
            task = LoraTask(
                model.engine.engine, settings, [model.observer.plan(scene).first], ["red"]
            )
            trained = [weight for weight in task.module.parameters() if weight.requires_grad]
            torch.manual_seed(0)
            for weight in trained:
                weight.data.copy_(0.3 * torch.randn(weight.shape))
            loss = task.loss([0], 0)
            loss.backward()
            results.append((loss.item(), [weight.grad.cpu().numpy() for weight in trained]))
    (expected_loss, expected), (loss, found) = results
    assert loss == pytest.approx(expected_loss, rel=2e-3)
    assert_near(found, expected, 0.02)


@pytest.mark.parametrize("lora", [0, 2])
def test_a_vlm_trained_on_a_gpu_answers_alike_on_the_cpu(
    lora, small_vlm, data, tiny, tmp_path, gpu
):
    settings = tiny({"vlm": {"model": str(small_vlm), "lora": lora}, "data": {"max_photos": 3}})
    model = lookwhere.train(data, tmp_path, settings=settings, device=gpu)
    question = read(data).questions[-1]
    query = read(data).query(question)
    [answer] = model.answerer.answer([query])
    [expected] = lookwhere.load(tmp_path, device="cpu").answerer.answer([query])
    assert answer.top[0].confidence == pytest.approx(expected.top[0].confidence, abs=0.1)


@pytest.mark.parametrize(
    "settings", [{}, {"pooling": "crops"}, {"encoder": "resnet18.a1_in1k"}], ids=str
)
def test_the_photo_encoder(settings, photos, on_both):
    expected, found = on_both(lambda: Encoder(VisionSettings(**settings), "fp32").encode(photos))
    assert_near(found, expected)


def test_the_text_encoders(on_both):
    texts = ["a red bus", "two dogs on a sofa", "sky"]
    expected, found = on_both(
        lambda: [embed_text(texts, precision="fp32"), mean_states(texts, MINILM)]
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert_near(ours, theirs)


def test_the_detector(photos, on_both):
    def work():
        owl = Owl(VisionSettings().detector, torch.float32)
        squares = [owl.square(Window(photo).picture(owl.preprocessor.size)) for photo in photos]
        phrases, proposals = np.stack(owl.embed(["a ball", "a blue box"])), owl.propose(squares)
        return [one.boxes for one in proposals], [one.best_of(phrases)[0] for one in proposals]

    expected, found = on_both(work)
    for ours, theirs in zip(found, expected, strict=True):
        assert_near(ours, theirs)


def test_a_batch_in_bf16_gets_the_answers_that_each_question_gets_alone_in_fp32(dataset, gpu):
    queries = [
        Query(dataset.photos[q.photo], q.text, ("red", "blue")) for q in dataset.questions[:12]
    ]
    confidences = []
    for precision in ("fp32", "bf16"):
        with runtime.using(gpu):
            model = PretrainedModel(resolve({"precision": precision}))
            batches = [queries] if precision == "bf16" else [[query] for query in queries]
            answers = [answer for batch in batches for answer in model.answer(batch)]
        confidences.append([dict(answer.top)["red"] for answer in answers])
    assert confidences[1] == pytest.approx(confidences[0], abs=0.1)
