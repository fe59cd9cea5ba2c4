"""The adapter for GitHub, and for GitHub Enterprise Server."""

from contextlib import suppress
from datetime import datetime
from typing import Any, ClassVar, Literal
from urllib.parse import quote

from pydantic import BaseModel, TypeAdapter, ValidationError

from treadle_plugins.forge.client import Query
from treadle_plugins.forge.options import Method
from treadle_plugins.forge.protocol import Access, Check, ForgeError, Issue, IssueEvent, Obstacle, Pull
from treadle_plugins.forge.rest import (
    LOG_BYTES,
    Identified,
    LineCommentBody,
    Named,
    PullBody,
    Rest,
    User,
    login_of,
)

_State = Literal["passed", "failed", "running", "undecided"]
_STATES: dict[str | None, _State] = {
    **dict.fromkeys(("success", "neutral", "skipped"), "passed"),
    **dict.fromkeys(("failure", "error", "timed_out", "startup_failure"), "failed"),
    **dict.fromkeys(("pending", None), "running"),
}
_EVENTS: dict[str, Literal["labelled", "renamed", "reopened"]] = {
    "labeled": "labelled",
    "renamed": "renamed",
    "reopened": "reopened",
}
_LAST_EDIT = """
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } }
}"""


class _Commit(BaseModel):
    sha: str


class _Branch(BaseModel):
    commit: _Commit


class _Event(BaseModel):
    event: str
    actor: User | None = None
    created_at: datetime
    label: Named | None = None


class _Status(BaseModel):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


class _Output(BaseModel):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _App(BaseModel):
    slug: str = ""


class _Run(BaseModel):
    """A check run, or a job of GitHub Actions. A job is also a check run, with the same id."""

    id: int
    name: str
    conclusion: str | None = None
    html_url: str | None = None
    output: _Output = _Output()
    app: _App | None = _App(slug="github-actions")


class GitHub(Rest):
    # The newer version of the API does not say which commit a merge has made.
    headers: ClassVar = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
    page_size: ClassVar = {"per_page": 100}
    asks_for_changes = "CHANGES_REQUESTED"
    only_comments = "COMMENTED"
    _reads_check_runs = True

    async def access(self) -> Access:
        return Access(login=await self.login(), can_push=await self.can_push())

    async def can_write(self, user: str) -> bool:
        return bool(user) and await self.permission(user) in ("admin", "write")

    async def tip(self, branch: str) -> str:
        return (await self.client.get(f"{self.repo}/branches/{quote(branch)}", _Branch)).commit.sha

    async def labelled_issues(self, label: str) -> list[Issue]:
        return await self.open_issues({"labels": label})

    async def events(self, number: int) -> list[IssueEvent]:
        found = await self.client.pages(f"{self.repo}/issues/{number}/events", _Event, self.page_size)
        return [
            IssueEvent(
                kind=_EVENTS[one.event],
                actor=login_of(one.actor),
                at=one.created_at,
                label=one.label.name if one.label else "",
            )
            for one in found
            if one.event in _EVENTS
        ]

    async def may_be_edited_since(self, issue: Issue, moment: datetime) -> bool:
        owner, name = self.options.repo.split("/")
        asked = {"query": _LAST_EDIT, "variables": {"owner": owner, "name": name, "number": issue.number}}
        url = f"{self.options.api_url.removesuffix('/v3')}/graphql"
        with suppress(ForgeError, KeyError, TypeError, ValidationError):
            found = (await self.client.post(url, asked, dict[str, Any]))["data"]["repository"]["issue"]
            edited = found["lastEditedAt"]
            return edited is not None and TypeAdapter(datetime).validate_python(edited) >= moment
        return issue.updated > moment

    async def pull_from(self, branch: str) -> Pull | None:
        found = await self.open_pulls({"head": f"{self.options.repo.partition('/')[0]}:{branch}"})
        return next((pull for pull in found if pull.branch == branch), None)

    def line_of(self, comment: LineCommentBody) -> int | None:
        return comment.line or comment.original_line

    async def checks(self, commit: str) -> list[Check]:
        path = f"{self.repo}/commits/{commit}/status"
        statuses = [
            Check(
                name=one.context,
                state=_STATES.get(one.state, "undecided"),
                words=one.description or "",
                link=one.target_url or "",
            )
            for one in await self.client.pages(path, _Status, self.page_size, within="statuses")
        ]
        return statuses + [
            Check(
                name=run.name,
                state=_STATES.get(run.conclusion, "undecided"),
                words="\n".join(filter(None, (run.output.title, run.output.summary, run.output.text))),
                link=run.html_url or "",
                job=run.id if run.app and run.app.slug == "github-actions" else None,
            )
            for run in await self._runs(commit)
        ]

    async def log_of(self, commit: str, check: Check) -> str:
        return (
            await self.client.tail(f"{self.repo}/actions/jobs/{check.job}/logs", LOG_BYTES)
            if check.job
            else ""
        )

    async def obstacle(self, pull: Pull, approvals: int) -> Obstacle | None:
        # It is asked first, because an administrator's token could merge against the rules.
        match (await self.client.get(f"{self.repo}/pulls/{pull.number}", PullBody)).mergeable_state:
            case "clean" | "has_hooks" | "unstable":
                return None
            case "behind":
                return Obstacle(words="Its branch must be up to date with the target.", is_behind=True)
            case "unknown":
                return Obstacle(words="The forge is still testing the merge.", is_passing=True)
            case state:
                return Obstacle(words=f"The forge's rules do not allow a merge yet: it is {state}.")

    async def merge(self, pull: Pull, method: Method, title: str, body: str) -> Obstacle | None:
        wanted = {"sha": pull.head, "merge_method": method, "commit_title": title, "commit_message": body}
        try:
            await self.client.send("PUT", f"{self.repo}/pulls/{pull.number}/merge", wanted)
        except ForgeError as error:
            return Obstacle(words=str(error), is_passing=error.status == 409)
        return None

    async def _runs(self, commit: str) -> list[_Run]:
        """A fine-grained token may not read check runs, and then sees only the jobs of GitHub Actions."""
        if self._reads_check_runs:
            try:
                path = f"{self.repo}/commits/{commit}/check-runs"
                return await self.client.pages(path, _Run, self.page_size, within="check_runs")
            except ForgeError as error:
                if error.status != 403:
                    raise
                self._reads_check_runs = False
        path, jobs = f"{self.repo}/actions/runs", []
        query: Query = {"head_sha": commit, **self.page_size}
        for run in await self.client.pages(path, Identified, query, within="workflow_runs"):
            jobs += await self.client.pages(f"{path}/{run.id}/jobs", _Run, self.page_size, within="jobs")
        return jobs
