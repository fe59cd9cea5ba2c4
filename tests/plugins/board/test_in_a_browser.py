"""The board in Chromium, beside a real loop. The tests share all three, and each has tasks of its own."""

import shlex
import time

import pytest
from playwright.sync_api import expect

from support import board_agent, factory_agent
from support.board import by_a_person, running_board
from support.browser import chromium
from support.factory import Shop, wait_for

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script></textarea></pre>"
FOR_REVIEW = {"review": True}
PARKED = {"parked": True}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("board"))
    shop.configure(slots=3, attempts=1)
    settings = (shop.repo / "treadle.toml").read_text().replace(factory_agent.__file__, board_agent.__file__)
    shop.write({"treadle.toml": f'{settings}[plugins.approve]\npatterns = ["# risky"]\n'})
    with shop.worker():
        yield shop


@pytest.fixture(scope="module")
def tab(shop, tmp_path_factory):
    with running_board(shop, "--no-open") as board, chromium(tmp_path_factory.mktemp("browser")) as browser:
        tab = browser.new_page()
        tab.faults = []
        tab.on("pageerror", lambda error: tab.faults.append(error))
        tab.on(
            "dialog", lambda dialog: (dialog.type == "alert" and tab.faults.append(dialog), dialog.accept())
        )
        tab.goto(board.link())
        expect(tab.locator("main h1")).to_have_text("repo")
        tab.on("load", lambda _: tab.faults.append("The page was loaded again."))
        yield tab


@pytest.fixture
def page(tab):
    tab.faults.clear()
    go(tab, "")
    yield tab
    assert not tab.faults


def go(page, path):
    page.evaluate("path => location.hash = '/' + path", path)


def open_task(page, task_id, state):
    go(page, f"task/{task_id}")
    expect(page.locator(".top .id")).to_have_text(task_id)
    reaches(page, state)


def reaches(page, state):
    expect(page.locator("#standing .state")).to_have_text(state)


def press(page, name):
    """Returns once the command has been answered, and the page has caught up."""
    with page.expect_response("**/api/command"):
        page.locator("main").get_by_role("button", name=name).click()
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def test_an_approval_lands_the_work(shop, page):
    shop.add(approved="echo yes > approved", fields=FOR_REVIEW)
    page.locator("#needs_person-approved").get_by_role("link", name="Review the change").click()
    expect(page.locator(".lines .added td")).to_have_text("yes")
    press(page, "Approve")
    reaches(page, "merged")
    assert shop.git("show", "main:approved") == "yes"


def test_a_rejection_reaches_the_next_agent(shop, page):
    shop.add(rejected="echo more >> rejected", fields=FOR_REVIEW)
    open_task(page, "rejected", "review")
    page.locator("#text").fill("Say it twice.")
    press(page, "Reject")
    expect(page.locator(".lines .added td")).to_have_text(["more", "more"])
    assert "Say it twice." in shop.prompts("rejected")[1]


def test_a_question_is_answered_from_the_front_page_by_keyboard(shop, page):
    shop.add(asks="touch asked # ask")
    row = page.locator("#needs_person-asks")
    expect(row).to_contain_text("It asks: Which colour?")
    row.get_by_role("link").focus()
    page.keyboard.press("Tab")
    page.keyboard.type("Teal, jk\n")
    expect(page.locator("#finished-asks .state")).to_have_text("merged")
    assert "The answer: Teal, jk" in shop.prompts("asks")[1]


def test_an_answer_is_not_taken_for_a_later_question(shop, page):
    shop.add(twice="touch twice # ask twice")
    open_task(page, "twice", "parked")
    page.locator("#text").fill("Yes.")
    time.sleep(1)  # A task's time is in whole seconds.
    by_a_person(shop, "answer", "twice", "Go ahead.")
    expect(page.locator("#why")).to_contain_text("Drop the table?")

    press(page, "Answer")
    expect(page.locator("#outcome.refused")).to_contain_text("has moved on since you began to type")
    expect(page.locator("[data-held-by-typing]")).to_have_value(shop.tasks()["twice"]["since"])
    page.locator("#text").fill("No.")
    press(page, "Answer")

    reaches(page, "merged")
    assert "Drop the table?\nThe answer: No." in shop.prompts("twice")[-1]


def test_a_message_steers_the_agent_that_runs(shop, page):
    flag = shop.root / "steered"
    shop.add(steered=f"touch steered; {wait_for(flag)} # listen")
    expect(page.locator("#under_way-steered .latest")).to_contain_text("Bash touch steered")
    expect(page.locator("#under_way-steered .cost")).to_have_text("$0.25")
    open_task(page, "steered", "working")
    expect(page.locator(".steps .running")).to_contain_text("touch steered")
    page.locator("#text").fill("Go left.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".steps .message")).to_contain_text("Go left.")
    flag.touch()
    reaches(page, "merged")
    assert len(shop.prompts("steered")) == 1


def test_an_approval_of_work_that_has_been_replaced_is_refused(shop, page):
    shop.add(stale="echo line >> stale", fields=FOR_REVIEW)
    open_task(page, "stale", "review")
    expect(page.locator(".lines .added")).to_have_count(1)
    by_a_person(shop, "reject", "stale", "Again.")
    expect(page.locator("#history b", has_text="review")).to_have_count(2)
    expect(page.locator("#stale")).to_be_visible()
    expect(page.locator(".lines .added")).to_have_count(1)
    press(page, "Approve")
    expect(page.locator("#outcome.refused")).to_contain_text(
        f"is {shop.tasks()['stale']['work'][:10]} by now"
    )
    assert shop.states()["stale"] == "review"

    page.get_by_role("button", name="Show it").click()
    expect(page.locator(".lines .added")).to_have_count(2)
    press(page, "Approve")
    expect(page.locator("#outcome")).to_contain_text("Approved stale.")


def test_markup_in_a_task_a_diff_and_an_agents_words_is_text(shop, page):
    name, text = shlex.quote("<i onclick=x>"), shlex.quote(f"{MARKUP}\u202e")
    shop.add(markup=f"echo {text} | tee {name} # echo", fields={**FOR_REVIEW, "labels": ["a=<b>"]})
    expect(page.locator("#needs_person-markup .name")).to_contain_text(MARKUP)
    expect(page.locator("main :is(img, script, i)")).to_have_count(0)
    open_task(page, "markup", "review")
    for place in ("main h1", ".lines .added td", "#last-words .text", ".steps .said"):
        expect(page.locator(place)).to_contain_text(f"{MARKUP}\\u202e")
    expect(page.locator(".file .path")).to_have_text("<i onclick=x>")
    expect(page.locator("main :is(img, script, i)")).to_have_count(0)


def test_a_task_that_failed_shows_its_gate_and_its_denial(shop, page):
    shop.add(red="echo BROKEN > red # echo")
    expect(page.locator("#needs_person-red pre")).to_contain_text("./red:BROKEN")
    open_task(page, "red", "parked")
    expect(page.locator(".gate[open] pre")).to_contain_text("./red:BROKEN")
    expect(page.locator(".steps .denied")).to_contain_text("is outside your slot")


def test_a_task_shows_what_was_left_out(shop, page):
    shop.add(untidy="touch idea; git stash -qum '<i>An idea'; touch rest", fields=FOR_REVIEW)
    open_task(page, "untidy", "review")
    expect(page.locator("#left-out .text")).to_contain_text("<i>An idea): it is in a stash")


def test_a_task_shows_its_gate_in_the_merge_queue(shop, page):
    shop.add(overtaken="touch overtaken", fields=FOR_REVIEW)
    open_task(page, "overtaken", "review")
    shop.commit({"meanwhile": ""})
    press(page, "Approve")
    expect(page.locator(".gate b")).to_have_text(["pass", "pass"])
    expect(page.locator(".gate .tag")).to_have_text("merge")
    reaches(page, "merged")


def test_a_call_that_waits_is_allowed_from_the_front_page(shop, page):
    shop.add(risky="touch risky # risky")
    open_task(page, "risky", "working")
    expect(page.locator(".steps .mark")).to_have_text("waits for you")
    go(page, "")
    page.locator("#needs_person-risky").get_by_role("button", name="Allow").click()
    expect(page.locator("#finished-risky .state")).to_have_text("merged")
    assert "risky" in shop.files()


def test_a_diff_of_fifty_thousand_lines_opens_folded(shop, page):
    shop.add(long="seq 50000 > long; echo short > short", fields=FOR_REVIEW)
    open_task(page, "long", "review")
    expect(page.locator(".total")).to_contain_text("2 files +50,001")
    expect(page.locator(".lines .added td")).to_have_text(["short"])
    page.locator(".file summary", has_text="long").click()
    page.get_by_role("button", name="48,001 lines are left").click()
    expect(page.locator(".lines .added")).to_have_count(4000)


def test_an_update_leaves_what_is_being_typed_and_the_caret(shop, page):
    shop.add(typed="true", fields=PARKED)
    open_task(page, "typed", "parked")
    page.locator("#text").press_sequentially("Half a thought")
    page.keyboard.press("Home")
    by_a_person(shop, "done", "typed")  # Which takes the whole form off the page.
    reaches(page, "done")
    page.keyboard.type("> ")
    expect(page.locator("#text")).to_have_value("> Half a thought")


def test_what_was_typed_is_still_there_after_a_look_elsewhere(shop, page):
    shop.add(draft="true", fields=PARKED)
    open_task(page, "draft", "parked")
    page.locator("#text").fill("To be finished")
    page.locator(".top a").click()
    page.locator("#needs_person-draft .title").click()
    expect(page.locator("#text")).to_have_value("To be finished")


def test_an_edit_changes_only_what_was_touched(shop, page):
    shop.add(edited="true", fields=PARKED)
    open_task(page, "edited", "parked")
    page.locator("#editing summary").click()
    page.get_by_label("Labels").fill("docs, area=api")
    by_a_person(shop, "edit", "edited", priority=7)
    press(page, "Save")
    task = shop.tasks()["edited"]
    assert (task["labels"], task["priority"]) == (["docs", "area=api"], 7)


def test_a_task_is_added_while_paused_and_runs_after_a_resume(shop, page):
    press(page, "Pause")
    page.get_by_role("link", name="Add a task").click()
    page.get_by_label("What should an agent do?").fill("touch added")
    page.get_by_label("Id", exact=True).fill("added")
    press(page, "Add")
    assert "paused" in shop.tasks()["added"]["causes"]
    go(page, "")
    press(page, "Resume")
    expect(page.locator("#finished-added .state")).to_have_text("merged")


def test_a_page_asks_for_news_every_second(page):
    """With a request's own time, that is the promise of two seconds. The benchmark measures it."""
    delays = """() => new Promise((resolve) => {
        const real = setTimeout;
        setTimeout = (fn, delay, ...rest) => {
            if (fn.name === "refresh") { setTimeout = real; resolve(delay); }
            return real(fn, delay, ...rest);
        };
    })"""
    assert page.evaluate(delays) <= 1000


def test_j_and_k_move_between_tasks(shop, page):
    shop.add(upper="true", lower="true", fields=PARKED)
    page.locator("#needs_person-upper .title").focus()
    page.keyboard.press("j")
    expect(page.locator("#needs_person-lower .title")).to_be_focused()
    page.keyboard.press("k")
    expect(page.locator("#needs_person-upper .title")).to_be_focused()


@pytest.mark.parametrize("path", ["", "add", "task/wide"])
def test_nothing_overflows_a_phone(shop, page, path):
    shop.add(wide=f"echo {'w' * 300} > {'n' * 100}", fields={**FOR_REVIEW, "labels": ["l" * 90]})
    expect(page.locator("#needs_person-wide")).to_be_visible()
    go(page, path)
    expect(page.locator({"": "#queued", "add": "#import", "task/wide": ".lines"}[path])).to_be_visible()
    page.set_viewport_size({"width": 360, "height": 700})
    overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    page.set_viewport_size({"width": 1360, "height": 800})
    assert overflow <= 0


def test_a_task_that_does_not_exist_is_named(page):
    go(page, "task/nobody")
    expect(page.locator("main")).to_contain_text("no task has the id 'nobody'")
