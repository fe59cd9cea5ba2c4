"""The adapter for Gitea."""

import re
from contextlib import suppress
from datetime import datetime
from fnmatch import fnmatchcase
from typing import ClassVar, Literal
from urllib.parse import quote

from pydantic import BaseModel

from treadle_plugins.forge.client import Query
from treadle_plugins.forge.options import Method
from treadle_plugins.forge.protocol import Access, Check, ForgeError, Issue, IssueEvent, Obstacle, Pull
from treadle_plugins.forge.rest import (
    LOG_BYTES,
    Identified,
    LineCommentBody,
    Named,
    Rest,
    User,
    login_of,
)

_STATES: dict[str, Literal["passed", "failed", "running", "undecided"]] = {
    **dict.fromkeys(("success", "skipped"), "passed"),
    **dict.fromkeys(("failure", "error"), "failed"),
    "pending": "running",
}
_EVENTS: dict[str, Literal["labelled", "renamed", "reopened"]] = {
    "label": "labelled",
    "change_title": "renamed",
    "reopen": "reopened",
}
_WRITING = ("write", "admin", "owner")
_TRIGGER = re.compile(r" \((push|pull_request\w*)\)$")
_JOB_PAGE = re.compile(r"/actions/runs/\d+/jobs/\d+$")
_EDIT_TIME = re.compile(r'<relative-time [^>]*datetime="([^"]+)"')


class _Commit(BaseModel):
    id: str


class _Branch(BaseModel):
    commit: _Commit
    required_approvals: int = 0
    enable_status_check: bool = False
    status_check_contexts: list[str] | None = None


class _Event(BaseModel):
    type: str
    user: User | None = None
    created_at: datetime
    body: str = ""
    label: Named | None = None


class _Status(BaseModel):
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class _Team(BaseModel):
    id: int
    name: str
    units_map: dict[str, str] | None = None

    @property
    def writes(self) -> bool:
        return (self.units_map or {}).get("repo.code") in _WRITING


class _Job(BaseModel):
    id: int
    html_url: str


class _Edits(BaseModel):
    results: list[Named] | None


class Gitea(Rest):
    page_size: ClassVar = {"limit": 50}
    asks_for_changes = "REQUEST_CHANGES"
    only_comments = "COMMENT"

    async def access(self) -> Access:
        login, can_push, teams = await self.login(), await self.can_push(), await self._teams()
        notes = [
            f"Add {login} to the team {team.name}, or its members may count as strangers."
            for team in ([] if all(team.writes for team in teams) else teams)
            if team.writes and await self._members(team) is None
        ]
        return Access(login=login, can_push=can_push, notes=notes)

    async def can_write(self, user: str) -> bool:
        """Gitea has no one call for this that a mere writer may make."""
        assignees = await self.client.get(f"{self.repo}/assignees", list[User])
        if User(login=user) not in assignees:
            return False
        # A team that only reads is among the assignees too, and then a right to write must be shown.
        teams = await self._teams()
        if all(team.writes for team in teams):
            return True
        for team in teams:
            if team.writes and User(login=user) in (await self._members(team) or ()):
                return True
        with suppress(ForgeError):  # Only an administrator of the repository may ask.
            return await self.permission(user) in _WRITING
        return False

    async def tip(self, branch: str) -> str:
        return (await self._branch(branch)).commit.id

    async def labelled_issues(self, label: str) -> list[Issue]:
        # If no label has that name, Gitea gives every issue.
        found = await self.open_issues({"labels": label, "type": "issues"})
        return [issue for issue in found if issue.has_label(label)]

    async def events(self, number: int) -> list[IssueEvent]:
        # Its pages do not say whether there is another, and without a page's number it gives them all.
        found = await self.client.get(f"{self.repo}/issues/{number}/timeline", list[_Event])
        return [
            IssueEvent(
                kind=_EVENTS[one.type],
                actor=login_of(one.user),
                at=one.created_at,
                label=one.label.name if one.label else "",
            )
            for one in found
            if one.type in _EVENTS and (one.type != "label" or one.body == "1")
        ]

    async def may_be_edited_since(self, issue: Issue, moment: datetime) -> bool:
        """The API tells of no edit. The issue's own page does, in a repository that is public."""
        url = f"{self.options.site}/{self.options.repo}/issues/{issue.number}/content-history/list"
        with suppress(ForgeError):
            versions = (await self.client.get(url, _Edits, {"comment_id": 0})).results or []
            times = [_EDIT_TIME.search(version.name) for version in versions]
            if all(times):
                return any(datetime.fromisoformat(time[1]) >= moment for time in times if time)
        return issue.updated > moment

    async def pull_from(self, branch: str) -> Pull | None:
        # Its call for a branch's pull request may give a closed one where there is an open one too.
        return next((pull for pull in await self.open_pulls() if pull.branch == branch), None)

    def line_of(self, comment: LineCommentBody) -> int | None:
        return comment.position or comment.original_position

    async def checks(self, commit: str) -> list[Check]:
        return [
            Check(
                name=_TRIGGER.sub("", one.context),
                state=_STATES.get(one.status, "undecided"),
                words=one.description,
                link=self.options.origin + one.target_url if one.target_url[:1] == "/" else one.target_url,
            )
            for one in await self._statuses(commit)
        ]

    async def log_of(self, commit: str, check: Check) -> str:
        """Only an owner may list the jobs of Gitea Actions. Others get the log of a public repository."""
        if not (page := _JOB_PAGE.search(check.link)):
            return ""
        path = f"{self.repo}/actions/runs"
        query: Query = {"head_sha": commit, **self.page_size}
        with suppress(ForgeError):
            for run in await self.client.pages(path, Identified, query, within="workflow_runs"):
                for job in await self.client.pages(
                    f"{path}/{run.id}/jobs", _Job, self.page_size, within="jobs"
                ):
                    if job.html_url.endswith(page[0]):
                        return await self.client.tail(f"{self.repo}/actions/jobs/{job.id}/logs", LOG_BYTES)
        return await self.client.tail(f"{self.options.site}/{self.options.repo}{page[0]}/logs", LOG_BYTES)

    async def obstacle(self, pull: Pull, approvals: int) -> Obstacle | None:
        """Gitea says what its rules ask for, but only a merge tells whether they are met."""
        rules = await self._branch(pull.target)
        if approvals < rules.required_approvals:
            return Obstacle(words=f"It has {approvals} of the {rules.required_approvals} approvals it needs.")
        if rules.enable_status_check:
            found = [status.context for status in await self._statuses(pull.head)]
            for pattern in rules.status_check_contexts or ["*"]:
                if not any(name == pattern or fnmatchcase(name, pattern) for name in found):
                    return Obstacle(words=f"The check {pattern} has not reported.")
        return None

    async def merge(self, pull: Pull, method: Method, title: str, body: str) -> Obstacle | None:
        wanted = {
            "Do": method,
            "head_commit_id": pull.head,
            "MergeTitleField": title,
            "MergeMessageField": body,
        }
        try:
            await self.client.send("POST", f"{self.repo}/pulls/{pull.number}/merge", wanted)
        except ForgeError as error:
            # It answers 405 for all of these, and only its words tell them apart.
            words = str(error)
            return Obstacle(words=words, is_behind="is behind" in words, is_passing="again later" in words)
        return None

    async def _branch(self, name: str) -> _Branch:
        return await self.client.get(f"{self.repo}/branches/{quote(name)}", _Branch)

    async def _statuses(self, commit: str) -> list[_Status]:
        path = f"{self.repo}/commits/{commit}/status"
        return await self.client.pages(path, _Status, self.page_size, within="statuses")

    async def _teams(self) -> list[_Team]:
        try:
            return await self.client.get(f"{self.repo}/teams", list[_Team])
        except ForgeError as error:
            if error.status == 405:  # The repository is a person's, not an organisation's.
                return []
            raise

    async def _members(self, team: _Team) -> list[User] | None:
        """None unless the token's user is one of them, or owns the organisation."""
        with suppress(ForgeError):
            return await self.client.pages(f"/teams/{team.id}/members", User, self.page_size)
        return None
