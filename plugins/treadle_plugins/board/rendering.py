"""The templates, in which every value is escaped and has its control characters spelt out."""

import re
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from treadle import printable

_CODE = re.compile(r"`([^`\n]+)`")
_WEB_ADDRESS = re.compile(r"https?://\S+", re.IGNORECASE)


def render(template: str, /, **values: object) -> str:
    return _templates.get_template(template).render(values)


def _as_text(value: object) -> object:
    if isinstance(value, Markup):  # What a macro has rendered.
        return value
    return "" if value is None else printable(value)


def _first_line(text: str, width: int = 200) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= width else f"{line[:width]}…"


def _query(now: dict[str, str], **changes: object) -> str:
    return urlencode({name: value for name, value in (now | changes).items() if value})


_templates = Environment(
    loader=PackageLoader("treadle_plugins.board"),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    first_line=_first_line,
    split_code=_CODE.split,
    query=_query,
    number="{:,}".format,
    dollars=lambda cost: "" if cost is None else f"${cost:,.2f}",
)
_templates.tests["web_address"] = lambda text: bool(text and _WEB_ADDRESS.fullmatch(text))
