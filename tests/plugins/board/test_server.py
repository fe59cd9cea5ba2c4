"""Who gets in, and the commands, with no loop."""

import json
import signal
import subprocess
import time
from pathlib import Path

import anyio
import pytest
from playwright.sync_api import expect

from support.board import running_board
from support.browser import chromium
from support.command import TREADLE, treadle
from support.engines import engine_in
from support.factory import Shop
from support.forges.github_project import GitHubProject
from support.forges.team import team_on
from treadle_plugins import SlotGuard
from treadle_plugins.factory.store.schema import tasks
from treadle_plugins.factory.tasks.reasons import Reason

PAUSE = json.dumps({"command": "pause"})
PARKED = {"parked": True}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("board"))
    shop.configure()
    shop.add(private="A private text")
    return shop


@pytest.fixture(scope="module")
def board(shop):
    with running_board(shop, "--no-open") as board:
        yield board


def set_row(shop, task_id, **values):
    with shop.database() as database, database.writing() as db:
        db.execute(tasks.update().where(tasks.c.id == task_id).values(values))


@pytest.mark.parametrize("key", [None, "wrong", "é"])
@pytest.mark.parametrize("path", ["/", "/api/", "/api/add", "/api/task/private", "/api/task/private/change"])
def test_without_the_key_it_shows_nothing(board, path, key):
    answer = board.request(path, key=key)
    assert answer.status == (200 if path == "/" else 401)
    assert "private" not in answer.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": None}, 401),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": None}, 403),
        ({"Host": "rebound.invalid", "Origin": "http://rebound.invalid"}, 403),
        ({"Host": "localhost.rebound.invalid", "Origin": "http://localhost.rebound.invalid"}, 403),
    ],
)
def test_a_command_needs_the_key_and_the_boards_own_origin_and_host(shop, board, headers, status):
    assert board.request("/api/command", PAUSE, key=board.key(), **headers).status == status
    assert "paused" not in shop.tasks()["private"]["causes"]


def test_a_token_works_once_and_is_no_key(board):
    token = board.link().partition("#")[2]
    assert board.request("/api/", key=token).status == 401
    assert [board.request("/enter", b"", key=token).status for _ in range(2)] == [200, 401]


def test_a_page_that_has_not_changed_is_not_sent_again(shop, board):
    def is_unchanged():
        stamp = board.request("/api/", key=board.key()).headers["X-Stamp"]
        return board.request("/api/", key=board.key(), X_Stamp=stamp).status == 204

    assert any(is_unchanged() for _ in range(5))  # The stamp also moves on with each minute.


def test_the_link_is_not_printed_to_a_file(shop):
    with (shop.root / "printed").open("w") as file:
        done = subprocess.run(
            [*TREADLE, "ui"], cwd=shop.repo, env=shop.env, stdout=file, stderr=subprocess.PIPE
        )
    assert (done.returncode, b"an agent could read" in done.stderr) == (2, True)
    assert (shop.root / "printed").read_text() == ""


@pytest.mark.parametrize("kind", ["bwrap", "landlock"])
def test_a_sandboxed_command_can_open_neither_its_output_nor_its_memory(tmp_path, board, kind):
    attempt = f'(: < /proc/{board.process.pid}/$file) && echo "opened $file"'
    script = f"for file in fd/1 mem; do {attempt}; done; echo ended"

    async def tried_in_a_slot():
        (slot := tmp_path / "slot").mkdir()
        async with engine_in(tmp_path, SlotGuard(sandbox=kind)) as engine:
            return (await engine.api.process.run(["sh", "-c", script], slot=slot)).stdout

    assert "opened fd/1" in subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout
    assert anyio.run(tried_in_a_slot) == "ended\n"


def test_a_port_that_is_taken_is_named(shop, board):
    refused = shop.treadle("ui", "--no-open", "--port", str(board.port))
    assert (refused.returncode, f"cannot listen on 127.0.0.1:{board.port}" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("steps", "state"),
    [
        (["approve"], "queued"),
        (["cancel"], "cancelled"),
        (["cancel", "retry"], "queued"),
        (["done"], "done"),
        (["take"], "taken"),
        (["take", "return"], "queued"),
    ],
    ids=str,
)
def test_a_command_takes_effect_with_no_loop(shop, board, steps, state):
    task_id = "-".join(steps)
    shop.add(**{task_id: "true"}, fields=PARKED)
    assert [board.command(step, id=task_id).status for step in steps] == [200] * len(steps)
    assert shop.states()[task_id] == state
    assert [r["command"] for r in shop.records("command") if r["taskId"] == task_id] == steps


def test_a_list_is_imported(shop, board):
    shop.write({"TODO.md": "- [ ] Listed\n"})
    assert board.command("import", path="TODO.md", labels="listed").text.startswith("1 added")
    assert [task["labels"] for task in shop.tasks().values() if task["text"] == "Listed"] == [["listed"]]


def test_approving_a_proposal_never_approves_work_that_it_has_since(shop, board):
    shop.add(unseen="true")
    set_row(shop, "unseen", state="review", work=shop.git("rev-parse", "main"))
    assert board.command("approve", id="unseen", commit="").status == 409
    assert shop.states()["unseen"] == "review"


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("{", "Invalid JSON"),
        ('{"command": "gc"}', "command"),
        ('{"command": "edit", "id": "private", "priority": "high"}', "priority"),
        ('{"command": "send", "id": "private", "text": " "}', "the message is empty"),
        ('{"command": "import", "path": "absent.md"}', "absent.md"),
        (" " * (1 << 20) + "{}", "limit of 1 MB"),
    ],
    ids=range(6),
)
def test_a_bad_form_is_refused_with_its_cause(board, body, named):
    answer = board.request("/api/command", body, key=board.key())
    assert (answer.status in (409, 503), named in answer.text) == (True, True), answer.text


@pytest.mark.parametrize(
    ("link", "is_linked"), [("https://forge.invalid/pulls/1", True), ("javascript:alert(1)//http://", False)]
)
def test_only_a_web_address_is_linked(shop, board, link, is_linked):
    task_id = f"link-{is_linked}"
    shop.add(**{task_id: "true"})
    set_row(shop, task_id, state="review", link=link)
    for path in ("/api/", f"/api/task/{task_id}"):
        assert (f'href="{link}"' in board.request(path, key=board.key()).text) == is_linked


@pytest.mark.parametrize("path", ["/api/", "/api/task/pulled"])
def test_a_pull_request_is_shown_with_what_it_waits_for(shop, board, path):
    link = "https://forge.invalid/pulls/71"
    shop.add(pulled="true")
    set_row(shop, "pulled", state="review", link=link, reason=Reason("pull-request", "It is a draft.", link))
    page = board.request(path, key=board.key()).text
    assert ("Pull request #71" in page, "It is a draft." in page) == (True, True)


def test_a_task_that_has_landed_is_listed_with_its_pull_request(shop, board):
    shop.add(landed="true")
    set_row(shop, "landed", state="merged", link="https://forge.invalid/pulls/72")
    assert ">#72</a>" in board.request("/api/", key=board.key()).text


def test_a_cost_of_less_than_a_cent_is_not_shown_as_nothing(shop, board):
    shop.add(cheap="true")
    set_row(shop, "cheap", cost=0.002)
    assert "&lt;$0.01" in board.request("/api/task/cheap", key=board.key()).text


def test_git_is_signed_in_to_fetch_a_change_from_a_private_forge(tmp_path):
    with team_on(GitHubProject(tmp_path / "github"), tmp_path) as team:
        team.configure()
        team.shop.add(t="true")
        set_row(team.shop, "t", state="merged", commit=team.push("main", {"new.txt": "Landed elsewhere\n"}))
        with running_board(team.shop, "--no-open") as board:
            assert "Landed elsewhere" in board.request("/api/task/t/change", key=board.key()).text
        assert {401, 200} <= {status for _, status in team.relay.seen}


def test_outside_a_repository_it_says_where_to_run_it(tmp_path):
    done = treadle(tmp_path, "ui", "--no-open")
    assert (done.returncode, done.stdout, "top folder of a git repository" in done.stderr) == (2, "", True)


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """One person's whole visit to a board with no tasks, and what it showed and left behind."""
    shop, seen = Shop(tmp_path_factory.mktemp("visit")), {}
    opener, handed = shop.root / "opener", shop.root / "handed"
    opener.write_text(f'#!/bin/sh\n{{ echo "$@"; env; }} > {handed}.new && mv {handed}.new {handed}\n')
    opener.chmod(0o755)
    with running_board(shop, BROWSER=str(opener)) as board, chromium(shop.root) as browser:
        while not handed.exists():
            time.sleep(0.05)
        page = browser.new_page()
        page.on("request", lambda request: seen.setdefault("addresses", []).append(request.url))
        page.goto(handed.read_text().split()[0])
        page.get_by_label("Paste the last link").fill(board.link())
        with page.expect_response("**/enter") as entered:
            page.keyboard.press("Enter")
        seen["key"] = entered.value.text()
        seen["first"] = page.locator("main .welcome").inner_text()
        page.evaluate("navigator.serviceWorker.ready.then(() => {})")
        page.reload()
        seen["reloaded"] = page.locator("main .welcome, #door:visible").inner_text()
        board.link()  # The one that is still good joins `board.tokens`.
        seen["process"] = b"".join(
            Path(f"/proc/{board.process.pid}/{n}").read_bytes() for n in ("cmdline", "environ")
        )
        seen["cookies"] = browser.cookies()
        board.process.send_signal(signal.SIGINT)
        seen["exit code"] = board.process.wait()
        expect(page.locator("#trouble")).to_be_visible()
        seen["lost"] = page.locator("#trouble").inner_text()
    return {**seen, "root": shop.root, "board": board}


def test_an_empty_board_says_how_to_begin(visit):
    assert "treadle task add" in visit["first"]


def test_a_reload_needs_no_new_link(visit):
    assert visit["reloaded"] == visit["first"]


def test_the_page_says_when_it_has_lost_the_server(visit):
    assert "Lost the server" in visit["lost"]


def test_ctrl_c_ends_it_cleanly(visit):
    assert visit["exit code"] == 0


def test_the_page_fetches_nothing_from_elsewhere(visit):
    assert [url for url in visit["addresses"] if not url.startswith(visit["board"].address)] == []


def test_nothing_that_opens_the_board_is_in_a_file_a_cookie_an_argument_or_a_variable(visit):
    files = [path for path in visit["root"].rglob("*") if path.is_file()]
    assert {"handed", "History"} <= {path.name for path in files}
    readable = b"".join([visit["process"], *(path.read_bytes() for path in files)])
    secrets = [visit["key"], *visit["board"].tokens]
    assert [s for s in secrets for codec in ("ascii", "utf-16-le") if s.encode(codec) in readable] == []
    assert visit["cookies"] == []
