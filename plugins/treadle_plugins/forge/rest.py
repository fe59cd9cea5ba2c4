"""The calls and shapes that Gitea has copied from GitHub."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Any, ClassVar
from urllib.parse import quote

from pydantic import BaseModel

from treadle_plugins.forge.client import Client, Query
from treadle_plugins.forge.options import Options
from treadle_plugins.forge.protocol import BadToken, Comment, ForgeError, Issue, Pull, Review

LOG_BYTES = 20_000


class User(BaseModel):
    login: str


class Named(BaseModel):
    name: str


class Rights(BaseModel):
    push: bool = False


class RepoBody(BaseModel):
    permissions: Rights | None = None


class Permission(BaseModel):
    permission: str


class IssueBody(BaseModel):
    number: int
    title: str
    body: str | None = None
    user: User | None = None
    labels: list[Named | str] | None = None
    state: str
    updated_at: datetime
    pull_request: dict[str, Any] | None = None


class CommentBody(BaseModel):
    id: int
    user: User | None = None
    body: str | None = None


class LineCommentBody(CommentBody):
    path: str
    line: int | None = None
    original_line: int | None = None
    position: int | None = None
    original_position: int | None = None


class Identified(BaseModel):
    id: int


class Side(BaseModel):
    ref: str
    sha: str
    repo: Identified | None = None


class PullBody(BaseModel):
    number: int
    html_url: str
    body: str | None = None
    state: str
    draft: bool = False
    head: Side
    base: Side
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None
    mergeable_state: str = ""
    updated_at: datetime


class ReviewBody(CommentBody):
    state: str
    commit_id: str | None = None
    dismissed: bool = False


class Rest(ABC):
    """The shared half of both adapters. It owns the login, which it asks for once."""

    headers: ClassVar[dict[str, str]] = {}
    page_size: ClassVar[Query]
    asks_for_changes: ClassVar[str]
    only_comments: ClassVar[str]

    def __init__(self, client: Client, options: Options) -> None:
        self.client, self.options, self.repo = client, options, f"/repos/{options.repo}"
        self._login: str | None = None

    @abstractmethod
    def line_of(self, comment: LineCommentBody) -> int | None: ...

    async def login(self) -> str:
        if self._login is None:
            try:
                self._login = (await self.client.get("/user", User)).login
            except ForgeError as error:
                raise self.for_token(error) from None
        return self._login

    async def can_push(self) -> bool:
        try:
            rights = (await self.client.get(self.repo, RepoBody)).permissions
        except ForgeError as error:
            raise self.for_token(error) from None
        return rights is not None and rights.push

    def for_token(self, error: ForgeError) -> Exception:
        """For a request that every token with the right scopes may make."""
        if error.status not in (403, 404):
            return error
        return BadToken(f"{self.options.token_variable} lacks a right in {self.options.repo}. {error}")

    async def labels(self) -> list[str]:
        return [label.name for label in await self.client.pages(f"{self.repo}/labels", Named, self.page_size)]

    async def permission(self, user: str) -> str:
        path = f"{self.repo}/collaborators/{quote(user, safe='')}/permission"
        try:
            return (await self.client.get(path, Permission)).permission
        except ForgeError as error:
            if error.is_gone:
                return "none"
            raise

    async def open_issues(self, query: Query) -> list[Issue]:
        try:
            query = {"state": "open", **query, **self.page_size}
            found = await self.client.pages(f"{self.repo}/issues", IssueBody, query)
        except ForgeError as error:
            raise self.for_token(error) from None
        issues = {body.number: _issue(body) for body in found if body.pull_request is None}
        return [issues[number] for number in sorted(issues)]

    async def issue(self, number: int) -> Issue | None:
        try:
            body = await self.client.get(f"{self.repo}/issues/{number}", IssueBody)
        except ForgeError as error:
            if error.is_gone:
                return None
            raise
        return _issue(body) if body.number == number else None

    async def close_issue(self, number: int) -> None:
        await self.client.send("PATCH", f"{self.repo}/issues/{number}", {"state": "closed"})

    async def comments(self, number: int) -> list[Comment]:
        found = await self.client.pages(f"{self.repo}/issues/{number}/comments", CommentBody, self.page_size)
        return [Comment(id=one.id, author=login_of(one.user), body=one.body or "") for one in found]

    async def add_comment(self, number: int, body: str) -> None:
        await self.client.send("POST", f"{self.repo}/issues/{number}/comments", {"body": body})

    async def edit_comment(self, comment: Comment, body: str) -> None:
        await self.client.send("PATCH", f"{self.repo}/issues/comments/{comment.id}", {"body": body})

    async def open_pulls(self, query: Query | None = None) -> list[Pull]:
        try:
            query = {"state": "open", **(query or {}), **self.page_size}
            found = await self.client.pages(f"{self.repo}/pulls", PullBody, query)
        except ForgeError as error:
            raise self.for_token(error) from None
        return sorted(map(_pull, found), key=lambda pull: pull.number)

    async def lately_closed_pulls(self) -> list[Pull]:
        query: Query = {"state": "closed", **self.page_size}
        found = await self.client.get(f"{self.repo}/pulls", list[PullBody], query)
        return sorted(map(_pull, found), key=lambda pull: pull.number)

    async def pull(self, number: int) -> Pull:
        return _pull(await self.client.get(f"{self.repo}/pulls/{number}", PullBody))

    async def add_pull(self, branch: str, target: str, title: str, body: str) -> Pull:
        wanted = {"head": branch, "base": target, "title": title, "body": body}
        try:
            return _pull(await self.client.post(f"{self.repo}/pulls", wanted, PullBody))
        except ForgeError as error:
            # Gitea answers 404 until it has taken in the push.
            raise self.for_token(error) if error.status == 403 else error from None

    async def edit_pull(self, pull: Pull, body: str) -> None:
        await self.client.send("PATCH", f"{self.repo}/pulls/{pull.number}", {"body": body})

    async def close_pull(self, pull: Pull) -> None:
        await self.client.send("PATCH", f"{self.repo}/pulls/{pull.number}", {"state": "closed"})

    async def reviews(self, pull: Pull) -> list[Review]:
        return await self._reviews(pull, "APPROVED", self.asks_for_changes)

    async def comment_reviews(self, pull: Pull) -> list[Review]:
        return await self._reviews(pull, self.only_comments)

    async def _reviews(self, pull: Pull, *states: str) -> list[Review]:
        found = await self.client.pages(
            f"{self.repo}/pulls/{pull.number}/reviews", ReviewBody, self.page_size
        )
        return [
            Review(
                id=one.id,
                author=login_of(one.user),
                approves=one.state == "APPROVED",
                is_dismissed=one.dismissed,
                commit=one.commit_id or "",
                body=one.body or "",
            )
            for one in found
            if one.state in states
        ]

    async def line_comments(self, pull: Pull, review: Review) -> list[Comment]:
        path = f"{self.repo}/pulls/{pull.number}/reviews/{review.id}/comments"
        return [
            Comment(
                id=one.id,
                author=login_of(one.user),
                body=one.body or "",
                place=f"{one.path}:{line}" if (line := self.line_of(one)) else one.path,
            )
            for one in await self.client.pages(path, LineCommentBody, self.page_size)
        ]


def login_of(user: User | None) -> str:
    """Empty for an account that has been deleted."""
    return user.login if user else ""


def _issue(body: IssueBody) -> Issue:
    return Issue(
        number=body.number,
        title=body.title,
        body=body.body or "",
        author=login_of(body.user),
        labels=[label if isinstance(label, str) else label.name for label in body.labels or ()],
        is_open=body.state == "open",
        updated=body.updated_at,
    )


def _pull(body: PullBody) -> Pull:
    return Pull(
        number=body.number,
        link=body.html_url,
        body=body.body or "",
        branch=body.head.ref if body.head.repo == body.base.repo else "",
        head=body.head.sha,
        target=body.base.ref,
        is_open=body.state == "open",
        is_draft=body.draft,
        # While it is open, GitHub puts a trial merge there.
        merged_as=body.merge_commit_sha if body.merged_at else None,
        updated=body.updated_at,
    )
