"""Real processes, under caps on memory, time and disk, or killed."""

import json
import os
import struct
import subprocess
import sys
import time
import zlib
from types import SimpleNamespace

import pytest
import tomli_w
from PIL import Image

import lookwhere

resource = pytest.importorskip("resource")
COMMAND = [sys.executable, "-m", "lookwhere"]


def capped(arguments, **caps):
    def cap():
        for name, most in caps.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))

    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, preexec_fn=cap, env=env, capture_output=True, text=True)


def claim_pixels(path):
    """A small PNG whose header claims ten thousand million pixels."""
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("what", "limit"),
    [
        ("pixels", "250,000,000"),
        ("regions", "2,000"),
        ("choices", "1,000"),
        ("question", "2,000"),
        ("nesting", "64"),
    ],
)
def test_input_past_a_limit_is_refused_in_little_time_and_memory(what, limit, tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("RGB", (9, 9)).save(photo := tmp_path / "images" / "a.png")
    row = {"image": "a.png", "question": "What is it?", "answer": "0"}
    row |= {
        "choices": {"choices": list(map(str, range(200_000)))},
        "question": {"question": "why " * 2_000_000},
    }.get(what, {})
    line = json.dumps(row)
    if what == "nesting":
        line = f'{line[:-1]}, "x": {"[" * 1_000_000}{"]" * 1_000_000}}}'
    (tmp_path / "questions.jsonl").write_text(line)
    if what == "regions":
        boxes = "image,name,x,y,width,height\n" + "a.png,cup,1,1,5,5\n" * 200_000
        (tmp_path / "regions.csv").write_text(boxes)
    if what == "pixels":
        claim_pixels(photo)
    done = capped(["check", tmp_path], AS=2**30, CPU=10)
    assert done.returncode == 2
    assert limit in done.stderr and "Traceback" not in done.stderr


def test_a_run_outlives_a_full_disk_and_a_kill(data, tiny, tmp_path):
    settings = tiny({"backbone": "mcan", "training": {"epochs": 12}})
    (file := tmp_path / "settings.toml").write_text(tomli_w.dumps(settings))
    lookwhere.train(data, tmp_path / "whole", settings=file)
    out = tmp_path / "broken"
    arguments = ["train", data, "--out", out, "--settings", file, "--resume"]

    full = capped(arguments, FSIZE=100_000)
    assert full.returncode == 2 and "Traceback" not in full.stderr

    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (out / "checkpoint" / "state.safetensors").exists():
            time.sleep(0.005)
        process.kill()
    assert not (out / "model.json").exists()

    lookwhere.train(data, out, resume=True)
    assert (out / "model.json").read_text() == (tmp_path / "whole" / "model.json").read_text()


def test_a_question_in_trainings_summary_cannot_steer_the_terminal(run, tmp_path, monkeypatch):
    model = SimpleNamespace(run="Is it \x1b[2Jripe?")
    monkeypatch.setattr("lookwhere.train", lambda **_: model)
    _, said, _ = run("train", tmp_path, "--out", tmp_path / "model")
    assert said.startswith("Is it  [2Jripe?\n")
