"""What the plugin needs of a forge, and the ways in which one fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from treadle import TreadleError
from treadle_plugins.forge.options import Method


class ForgeError(TreadleError):
    """The forge has turned down one request. Others may still work."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_gone(self) -> bool:
        return self.status in (404, 410)


class Unusable(TreadleError):
    """No request will work for now."""


class Outage(Unusable):
    """The forge is away, or has asked to be left alone."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class BadToken(Unusable):
    """Only a person can mend it."""


@dataclass(frozen=True, kw_only=True)
class Issue:
    number: int
    title: str
    body: str
    author: str
    labels: Sequence[str]
    is_open: bool
    updated: datetime

    def has_label(self, name: str) -> bool:
        return name.casefold() in map(str.casefold, self.labels)


@dataclass(frozen=True, kw_only=True)
class IssueEvent:
    kind: Literal["labelled", "renamed", "reopened"]
    actor: str
    at: datetime
    label: str = ""


@dataclass(frozen=True, kw_only=True)
class Comment:
    id: int
    author: str
    body: str
    place: str = ""
    """For one on a line of a pull request, as `FILE:LINE`."""


@dataclass(frozen=True, kw_only=True)
class Pull:
    number: int
    link: str
    body: str
    branch: str
    """Empty if it comes from a fork."""
    head: str
    target: str
    is_open: bool
    is_draft: bool
    merged_as: str | None
    updated: datetime


@dataclass(frozen=True, kw_only=True)
class Review:
    """One that approves or asks for changes, unless it comes from `comment_reviews`."""

    id: int
    author: str
    approves: bool
    is_dismissed: bool
    commit: str
    body: str


@dataclass(frozen=True, kw_only=True)
class Check:
    name: str
    """The same on a pull request and on the target."""
    state: Literal["passed", "failed", "running", "undecided"]
    words: str = ""
    link: str = ""
    job: int | None = None


@dataclass(frozen=True, kw_only=True)
class Obstacle:
    """Why a pull request is not merged."""

    words: str
    is_behind: bool = False
    """Whether merging the target into its branch would remove it."""
    is_passing: bool = False
    """Whether it will go by itself in a moment."""


@dataclass(frozen=True, kw_only=True)
class Access:
    login: str
    can_push: bool
    notes: Sequence[str] = ()
    """What the token cannot find out, and how to mend that."""


class Adapter(Protocol):
    """Each method may raise `ForgeError` or `Unusable`. Lists are whole, and oldest first."""

    async def access(self) -> Access: ...
    async def login(self) -> str: ...
    async def can_write(self, user: str) -> bool: ...
    async def labels(self) -> list[str]: ...
    async def tip(self, branch: str) -> str: ...

    async def labelled_issues(self, label: str) -> list[Issue]:
        """Those that are open."""

    async def issue(self, number: int) -> Issue | None:
        """None if it has been deleted, or moved to another repository."""

    async def events(self, number: int) -> list[IssueEvent]: ...
    async def may_be_edited_since(self, issue: Issue, moment: datetime) -> bool:
        """False only if its body is known to be older than that."""

    async def close_issue(self, number: int) -> None: ...
    async def comments(self, number: int) -> list[Comment]: ...
    async def add_comment(self, number: int, body: str) -> None: ...
    async def edit_comment(self, comment: Comment, body: str) -> None: ...

    async def open_pulls(self) -> list[Pull]: ...
    async def pull(self, number: int) -> Pull: ...
    async def pull_from(self, branch: str) -> Pull | None:
        """The open one."""

    async def lately_closed_pulls(self) -> list[Pull]:
        """One page of them, with the newest."""

    async def add_pull(self, branch: str, target: str, title: str, body: str) -> Pull: ...
    async def edit_pull(self, pull: Pull, body: str) -> None: ...
    async def close_pull(self, pull: Pull) -> None: ...
    async def reviews(self, pull: Pull) -> list[Review]: ...
    async def comment_reviews(self, pull: Pull) -> list[Review]:
        """Those with no verdict. A comment on a line that is posted by itself makes one."""

    async def line_comments(self, pull: Pull, review: Review) -> list[Comment]: ...
    async def checks(self, commit: str) -> list[Check]: ...
    async def log_of(self, commit: str, check: Check) -> str:
        """Its end, or nothing if the forge has none."""

    async def obstacle(self, pull: Pull, approvals: int) -> Obstacle | None:
        """What the forge's own rules are known to have against a merge."""

    async def merge(self, pull: Pull, method: Method, title: str, body: str) -> Obstacle | None:
        """Only if its head is still `pull.head`."""
