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


def _last_lines(text: str, most: int = 4, width: int = 200) -> str:
    """A command's output says at its end what went wrong."""
    lines = [line for line in text.split("\n") if line.strip()]
    shown = [line if len(line) <= width else f"{line[:width]}…" for line in lines[-most:]]
    return "\n".join(["…", *shown] if len(lines) > most else shown)


def _dollars(cost: float | None) -> str:
    if cost is None:
        return ""
    return "<$0.01" if 0 < cost < 0.01 else f"${cost:,.2f}"


def _pull_number(link: str) -> str:
    last = link.rstrip("/").rpartition("/")[2]
    return f"#{last}" if last.isdecimal() else ""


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
    dollars=_dollars,
    last_lines=_last_lines,
    pull_number=_pull_number,
)
_templates.tests["web_address"] = lambda text: bool(text and _WEB_ADDRESS.fullmatch(text))
