"""The web page and its JSON API. A route's docstring is its entry in /docs."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, TypeVar

import uvicorn
from fastapi import FastAPI, File, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, Field

from lookwhere.answering.answer import Answer
from lookwhere.app import inputs
from lookwhere.app.guard import Guard
from lookwhere.app.model import Model
from lookwhere.app.uploads import Uploads
from lookwhere.core.console import log
from lookwhere.core.errors import LookwhereError
from lookwhere.core.limits import MAX_CHOICES, MAX_REGIONS, MAX_TEXT, MAX_UPLOAD
from lookwhere.core.records import Photo
from lookwhere.data.regions import regions_csv
from lookwhere.explain.explanation import document, explain
from lookwhere.explain.pages import templates
from lookwhere.explain.shading import jpeg, reduced
from lookwhere.explain.view import view_of

PAGE = Path(__file__).parent / "page"
PREVIEW = 1600  # pixels along the longer side

T = TypeVar("T")
Text = Annotated[str, Field(max_length=MAX_TEXT)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Region(BaseModel, allow_inf_nan=False):
    name: Text = Field(description="What the box holds.")
    box: tuple[float, float, float, float] = Field(
        description="x, y, width and height, in pixels of the upright photo."
    )


class Boxed(Body):
    photo: Text = Field(description="The id that the upload gave.")
    regions: list[Region] | None = Field(
        None,
        max_length=MAX_REGIONS,
        description="Your own boxes. Leave it out to have them found; [] means no boxes.",
    )


class Asked(Boxed):
    question: Text = Field(description="In English.")
    choices: list[Text] = Field([], max_length=MAX_CHOICES, description="None, or two or more.")
    min_confidence: float = Field(0, ge=0, le=1, description="Below this, the answer is null.")


def serve(model: Model, host: str, port: int) -> None:
    app = create_app(model, names=(host, socket.gethostname()))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise LookwhereError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --port or --host."
        ) from error
    # Connections inherit this; without it each reply waits 40 ms for the client's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = f"[{host}]" if family == socket.AF_INET6 else host
    log.info(f"Serving on http://{shown}:{listener.getsockname()[1]} (Ctrl+C stops it).")
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])


def create_app(model: Model, names: Collection[str] = ()) -> FastAPI:
    """The server answers to its addresses, to localhost and to `names`."""
    settings, uploads = model.answerer.settings, Uploads()
    # All work on photos and the model takes turns on one thread, so one photo is decoded at a time.
    worker = ThreadPoolExecutor(1)

    async def in_turn(work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(worker.submit(work))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        worker.shutdown()
        uploads.close()

    app = FastAPI(title="lookwhere", docs_url=None, redoc_url=None, lifespan=lifespan)
    app.add_middleware(Guard, names=names)
    _add_errors(app)
    _add_pages(app)

    def boxed(body: Boxed) -> Photo:
        regions = None if body.regions is None else [(r.name, r.box) for r in body.regions]
        return inputs.photo(uploads[body.photo], regions)

    def answered(asked: Asked) -> Answer:
        options = asked.model_dump(include={"choices", "min_confidence"})
        return model.ask(boxed(asked), asked.question, **options)

    @app.get("/api/model")
    async def describe() -> dict[str, Any]:
        """The model: name, backbone, guides, takes_boxes, and max_upload in bytes."""
        return {
            "name": model.folder.resolve().name if model.folder else "pretrained",
            "backbone": settings.backbone,
            "guides": settings.guides,
            "takes_boxes": settings.vision.regions in ("auto", "given"),
            "max_upload": MAX_UPLOAD,
        }

    @app.post("/api/photos")
    async def upload(
        photo: Annotated[UploadFile, File(description="The photo's file.")],
    ) -> dict[str, Any]:
        """Upload a photo once for all its questions. Gives its id, name, width and height."""
        key, added = await in_turn(lambda: uploads.add(photo.file, photo.filename or "photo"))
        return {"id": key, "name": added.name, "width": added.width, "height": added.height}

    @app.get("/api/photos/{id}", response_class=Response)
    async def preview(id: str) -> Response:
        """An uploaded photo as an upright JPEG, reduced if it is large."""
        content = await in_turn(lambda: jpeg(reduced(uploads[id], PREVIEW)))
        return Response(content, media_type="image/jpeg")

    @app.post("/api/ask")
    async def ask(asked: Asked) -> dict[str, Any]:
        """What `lookwhere ask --json` prints, and under view the same laid out for drawing."""
        answer = await in_turn(lambda: answered(asked))
        return answer.to_json() | {"view": asdict(view_of(answer))}

    @app.post("/api/explain", response_class=HTMLResponse)
    async def explanation(asked: Asked) -> str:
        """The HTML file that `lookwhere ask --explain` writes."""
        return await in_turn(lambda: document(explain(model.answerer, answered(asked))))

    @app.post("/api/regions.csv", response_class=Response)
    async def table(body: Boxed) -> Response:
        """The given boxes as a regions.csv, which `train` and `--regions` read."""
        return Response(await in_turn(lambda: regions_csv(boxed(body))), media_type="text/csv")

    return app


def _add_errors(app: FastAPI) -> None:
    """Every refusal is {"detail": a sentence}."""

    @app.exception_handler(LookwhereError)
    async def mistaken(request: Request, error: LookwhereError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        return JSONResponse({"detail": f"{place!a}: {first['msg']}. See /docs."}, 422)


def _add_pages(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=PAGE / "static"))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html")

    @app.get("/sample.jpg", include_in_schema=False)
    async def sample() -> Response:
        return FileResponse(PAGE.parent / "sample.jpg")

    @app.get("/theme.css", include_in_schema=False)
    async def theme() -> Response:
        return Response(templates.get_template("theme.css").render(), media_type="text/css")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        """FastAPI's own viewers load from a CDN."""
        template = templates.from_string((PAGE / "docs.html").read_text(encoding="utf-8"))
        return HTMLResponse(template.render(app.openapi()))
