"""The `[plugins.forge]` table."""

import re
from dataclasses import dataclass
from math import inf
from typing import Literal
from urllib.parse import urlsplit

from treadle import SetupError

Method = Literal["squash", "merge", "rebase"]
GITHUB = "https://github.com"


@dataclass(kw_only=True)
class Options:
    kind: Literal["gitea", "github"]
    repo: str
    """As `owner/name`."""
    url: str | None = None
    """The forge's front page. GitHub itself needs none."""
    label: str = "treadle"
    """An open issue with this label becomes a task."""
    merge: Method | None = None
    """How Treadle merges a pull request once the forge's rules allow it. By default a person merges."""
    poll: float = 30
    """Seconds between looks at the forge."""
    ci_rounds: int = 3
    """How often in a row a failed CI run goes to an agent."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+", self.repo, re.ASCII):
            raise SetupError(f'repo must look like "owner/name", not {self.repo[:80]!r}')
        if self.url is None and self.kind == "gitea":
            raise SetupError('Gitea needs its address, as in url = "https://git.example.com"')
        if not re.fullmatch(r"https?://[^/@?#\s]+(/[^?#\s]*)?", self.site):
            # It is not quoted, because it may hold a password.
            raise SetupError('url must look like "https://git.example.com", with no login in it')
        if not re.fullmatch(r"https?://(\[[\w:.]+]|[^:/[\]]+)(:[0-9]{1,5})?(/.*)?", self.site):
            raise SetupError("url has a host or a port that is not valid")
        if not self.label.strip() or "," in self.label:
            raise SetupError(f"label must be one label's name, with no comma, not {self.label[:80]!r}")
        if not 0 < self.poll < inf:
            raise SetupError(f"poll must be more than 0, not {self.poll}")
        if self.ci_rounds < 0:
            raise SetupError(f"ci_rounds must be 0 or more, not {self.ci_rounds}")

    @property
    def site(self) -> str:
        """Where people and git go, even if `url` names the API."""
        url = re.sub(r"(/api/v[13])?/*$", "", self.url or GITHUB, count=1)
        return url.replace("https://api.github.com", GITHUB)

    @property
    def api_url(self) -> str:
        if self.kind == "gitea":
            return f"{self.site}/api/v1"
        return "https://api.github.com" if self.site == GITHUB else f"{self.site}/api/v3"

    @property
    def origin(self) -> str:
        parts = urlsplit(self.site)
        return f"{parts.scheme}://{parts.netloc}"

    @property
    def token_variable(self) -> str:
        return f"{self.kind.upper()}_TOKEN"
