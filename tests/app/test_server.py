import io
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from PIL import Image

import lookwhere
from lookwhere.app import guard, inputs, uploads
from lookwhere.app.server import create_app, serve
from lookwhere.data.photos import open_photo
from lookwhere.data.regions import read_regions
from lookwhere.vision.regions import RegionFinder

QUESTION = "What color is the cup?"
BOXES = [{"name": "cup", "box": [10, 10, 90, 90]}, {"name": "hat", "box": [120, 120, 50, 60]}]


@pytest.fixture(scope="module")
def model(trained):
    return lookwhere.load(trained())


@pytest.fixture(scope="module")
def client(model):
    with TestClient(create_app(model, ["studio"]), base_url="http://127.0.0.1:8000") as client:
        yield client


@pytest.fixture
def photo(client, data):
    return upload(client, (data / "images/0.png").read_bytes()).json()["id"]


def upload(client, content, name="0.png"):
    return client.post("/api/photos", files={"photo": (name, content)})


def plain(colour, size=(40, 30), **options):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def ask(client, photo, **fields):
    return client.post("/api/ask", json={"photo": photo, "question": QUESTION} | fields)


def test_eight_clients_at_once_get_the_answers_that_ask_gives(client, model, data):
    paths = [data / f"images/{number}.png" for number in range(8)]

    def visit(path):
        return ask(client, upload(client, path.read_bytes()).json()["id"], regions=BOXES).json()

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(visit, paths))
    for path, reply in zip(paths, replies, strict=True):
        del reply["view"]
        assert reply == model.ask(path, QUESTION, regions=BOXES).to_json()


def test_a_photo_is_encoded_once_for_all_its_questions_and_boxes(client, model, monkeypatch):
    tower, passes = model.answerer.encoder._tower, []
    patches = tower.patches
    monkeypatch.setattr(tower, "patches", lambda batch: passes.append(1) or patches(batch))
    photo = upload(client, plain("teal", (224, 224))).json()["id"]
    assert ask(client, photo, regions=BOXES).is_success
    assert ask(client, photo, regions=BOXES[:1], question="What is this?").is_success
    assert passes == [1]


def test_an_empty_list_means_no_boxes_and_none_means_find_them(trained, data):
    """The detector is a stand-in that finds the same two boxes in every photo."""
    model = lookwhere.load(trained())
    vision = model.answerer.settings.vision.model_copy(update={"regions": "auto"})
    model.answerer.settings = model.answerer.settings.model_copy(update={"vision": vision})
    finder = model.answerer.scenes.finder = RegionFinder(vision)
    found = inputs.photo(data / "images/0.png", BOXES).regions
    finder._detector = SimpleNamespace(find=lambda bare: [found] * len(bare))
    with TestClient(create_app(model), base_url="http://localhost") as client:
        photo = upload(client, (data / "images/0.png").read_bytes()).json()["id"]
        left_out, empty = (ask(client, photo, regions=some).json() for some in (None, []))
    assert [one["name"] for one in left_out["regions"]] == ["whole photo", "cup", "hat"]
    assert [one["name"] for one in empty["regions"]] == ["whole photo"]


def test_downloaded_boxes_read_back_and_hold_no_formula(client, photo, data, tmp_path):
    boxes = [BOXES[0], BOXES[1] | {"name": "=1+1"}]
    table = client.post("/api/regions.csv", json={"photo": photo, "regions": boxes})
    (tmp_path / "regions.csv").write_bytes(table.content)
    read = read_regions(tmp_path / "regions.csv", open_photo(data / "images/0.png"))
    assert read.boxes.tolist() == [one["box"] for one in boxes]
    assert ",=" not in table.text


def test_a_sideways_photo_is_measured_and_shown_upright(client):
    (exif := Image.Exif())[0x0112] = 6
    sent = upload(client, plain("red", exif=exif)).json()
    shown = Image.open(io.BytesIO(client.get(f"/api/photos/{sent['id']}").content))
    assert (sent["width"], sent["height"]) == shown.size == (30, 40)
    assert not shown.getexif()


@pytest.mark.parametrize("content", [b"", b"<svg/>", plain("red", (400, 400))[:900]])
def test_what_is_no_photo_is_refused_by_its_own_name(client, content):
    reply = upload(client, content, "notes.jpg")
    assert reply.status_code == 415
    assert reply.json()["detail"].startswith("notes.jpg cannot be read as a photo")


def test_a_large_body_is_refused_whether_or_not_it_states_its_length(client, monkeypatch):
    monkeypatch.setattr(guard, "MAX_UPLOAD", 1000)
    head = b'--b\r\nContent-Disposition: form-data; name="photo"; filename="a"\r\n\r\n'
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    streamed = client.post("/api/photos", content=iter([head, bytes(2000)]), headers=kind)
    for reply in (upload(client, bytes(2000)), streamed):
        assert (reply.status_code, reply.json()["detail"]) == (413, guard.TOO_LARGE)


@pytest.mark.parametrize(
    "fields",
    [
        '"question": " "',
        '"question": "\\ud800"',
        f'"question": "{"a" * 3000}"',
        '"question": "Why?", "choices": ["red"]',
        '"question": "Why?", "choices": ["red", "never seen"]',
        '"question": "Why?", "min_confidence": NaN',
        '"question": "Why?", "regions": [{"name": "cup", "box": [0, 0, Infinity, 9]}]',
        '"question": "Why?", "regions": "regions.csv"',
        '"question": "Why?", "\\ud800": 1',
        '"question": ',
    ],
    ids=range(10),
)
def test_a_bad_request_gets_a_sentence(client, photo, fields):
    body = f'{{"photo": "{photo}", {fields}}}'
    reply = client.post("/api/ask", content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code in (400, 422)
    assert isinstance(reply.json()["detail"], str)


def test_no_request_names_a_file(client, data, tmp_path):
    assert ask(client, str(data / "images/0.png")).status_code == 404
    assert client.get("/static/%2e%2e/index.html").status_code == 404
    assert upload(client, plain("red"), str(tmp_path / "written.jpg")).is_success
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://127.0.0.1:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "studio"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "other.example:8000", "Origin": "http://other.example:8000"}, 403),
        ({"Host": "["}, 403),
    ],
)
def test_other_sites_cannot_call_it(client, headers, status):
    assert client.get("/api/model", headers=headers).status_code == status


def test_only_the_photos_used_last_are_held(monkeypatch):
    monkeypatch.setattr(uploads, "HELD", 2)
    held = uploads.Uploads()
    added = [held.add(io.BytesIO(plain(colour)), "a.jpg") for colour in ("red", "blue")]
    assert held[added[0][0]] is added[0][1]
    added += [held.add(io.BytesIO(plain("green")), "a.jpg") for _ in range(2)]
    assert [photo.source.exists() for _, photo in added] == [True, False, False, True]
    held.close()
    assert not added[0][1].source.parent.exists()


def test_the_docs_name_every_route_and_load_nothing_from_elsewhere(client):
    docs = client.get("/docs")
    assert all(path in docs.text for path in client.get("/openapi.json").json()["paths"])
    assert "://" not in docs.text
    assert "default-src 'none'" in docs.headers["content-security-policy"]


def test_a_port_in_use_is_a_plain_error(model):
    taken = socket.create_server(("127.0.0.1", 0))
    with taken, pytest.raises(lookwhere.LookwhereError, match="--port"):
        serve(model, *taken.getsockname())
