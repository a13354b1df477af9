"""HTML from templates. Every value is escaped, and every picture is inside the file."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lookwhere.explain.shading import jpeg, tags


def data_url(content: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


templates = Environment(
    loader=PackageLoader("lookwhere.explain"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals["tags"] = tags
templates.filters |= {"jpeg": jpeg, "data_url": data_url}
templates.filters["percent"] = lambda share, digits=0: f"{share:.{digits}%}"


def render(template: str, **values: Any) -> str:
    # A file's name need not be valid Unicode.
    return templates.get_template(template).render(values).encode(errors="replace").decode()
