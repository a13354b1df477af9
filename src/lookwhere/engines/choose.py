"""The engine for a model's name."""

from lookwhere.core import hub, runtime
from lookwhere.core.errors import LookwhereError
from lookwhere.core.settings import Settings
from lookwhere.engines.endpoint import EndpointEngine
from lookwhere.engines.general.adapter import Adapter
from lookwhere.engines.general.blip import BlipEngine
from lookwhere.engines.general.engine import TransformersEngine
from lookwhere.engines.general.loading import unsuitable
from lookwhere.engines.protocol import Engine
from lookwhere.engines.smolvlm.engine import SmolVlmEngine, is_checkpoint
from lookwhere.vision.layers import configuration


def choose_engine(settings: Settings, adapter: Adapter | None = None) -> Engine:
    """No weights are downloaded or loaded yet, but a model that cannot answer is refused now."""
    vlm, dtype = settings.vlm, runtime.precision(settings.precision)
    if vlm.endpoint:
        return EndpointEngine(vlm.model, vlm.endpoint)
    if vlm.engine == "endpoint":
        raise LookwhereError(
            f"This model asks {vlm.model!r} on a server, and a model folder never says where "
            "photos are sent. Give the server's address with --endpoint."
        )
    if is_checkpoint(vlm.model) and vlm.engine == "auto" and not vlm.lora:
        return SmolVlmEngine(vlm.model, dtype)

    folder = hub.fetch(vlm.model, weights=False)
    if not (folder / "config.json").is_file():
        raise unsuitable(vlm.model, "it has neither a model.json nor a config.json")
    config = configuration(folder)
    if "BlipForQuestionAnswering" in (config.get("architectures") or ()):
        return BlipEngine(vlm.model, dtype)

    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

    if (kind := config.get("model_type")) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        raise unsuitable(vlm.model, f"its type {kind!r} is no image-text-to-text model's")
    return TransformersEngine(vlm.model, dtype, adapter)
