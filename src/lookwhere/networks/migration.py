"""Bringing what format 1 wrote up to the current format."""

from typing import Any

from lookwhere.core.changes import merged
from lookwhere.networks import layout

# Settings that format 1 did not have, with the values that give its behaviour.
FORMAT_1_VALUES: dict[str, Any] = {
    "detection": {
        "prompt": "a photo of a {}",
        "kinds": False,
        "phrase_floor": 0.01,
        "vocabulary_floor": 0.05,
        "of_rival": 0.25,
        "of_best": 0.5,
        "same_name_overlap": 0.3,
        "overlap": 0.5,
        "most": 20,
        "tiles": False,
    },
    "vlm": {"trial": 0, "cross_validate": False},
    "looking": {
        "zoom_on": "subject",
        "together": True,
        "margin": 0.15,
        "narrowest": 1 / 3,
        "largest": 0.5,
        "keep_shape": False,
        "small": 0,
        "sure": 1.0,
        **dict.fromkeys(("text", "counts", "colours", "absence", "sentences"), False),
        "matcher": "",
        "brief": "Give a very brief answer.",
        "yes_or_no": "Answer yes or no.",
    },
}


def upgrade_settings(fields: dict[str, Any]) -> dict[str, Any]:
    """The settings of a format-1 model.json, or of a format-1 run's settings.toml."""
    standardised = fields.get("model", {}).get("standardise", True)
    return merged(FORMAT_1_VALUES, {"triplet": {"unit_cells": not standardised}}, fields)


def upgrade_description(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of any format's model.json. `format` still tells which one wrote the folder."""
    if fields["format"] > 1:
        return fields
    settings = fields["settings"]
    return fields | {"settings": upgrade_settings(settings), "files": format_1_files(settings)}


def format_1_files(settings: dict[str, Any]) -> list[str]:
    """Format 1 kept no list of its files, but they follow from its settings."""
    links, vlm = settings.get("links", {}), settings.get("vlm", {})
    blended = settings.get("backbone") == "vlm"
    optional = {
        "map.json": links.get("map"),
        "conceptnet.sqlite": links.get("conceptnet"),
        "vlm.json": blended,
        "probe.safetensors": blended and vlm.get("probe"),
        "lora.safetensors": blended and vlm.get("lora"),
    }
    written = [name for name, present in optional.items() if present]
    return [layout.WEIGHTS, layout.SETTINGS, layout.METRICS, *written]


def upgrade_best_weights(best: dict[str, Any]) -> dict[str, Any]:
    """A format-1 checkpoint named its best weights from the network, not from the objective."""
    return {f"network.{name}": weight for name, weight in best.items()}
