"""The report in Chromium."""

import pytest

from support.browser import chromium
from support.logs import line, write_log
from support.reports import call, complete, report

HOSTILE = (
    "</script><!--<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">$style"
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    yield page
    page.close()
    assert not faults


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def click_lane(page, place, fraction):
    canvas, lane = (page.locator(one).bounding_box() for one in ("canvas", f".lane:nth-child({place})"))
    page.mouse.click(canvas["x"] + canvas["width"] * fraction, lane["y"] + 17)


def test_a_click_shows_the_details_and_an_agents_text_stays_text(tmp_path, page):
    log = write_log(
        tmp_path,
        line(0, "agent.spawn", agentId=HOSTILE, labels={"task": HOSTILE}, deny=None),
        line(0, "turn.start", agentId=HOSTILE, text=HOSTILE),
        call(1, 4, HOSTILE, "first", big=2**70),
        call(6, 9, HOSTILE, HOSTILE, deny=HOSTILE),
        complete(10, HOSTILE, outcome=HOSTILE),
    )
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report(log).as_uri())
    assert texts(page, "#heading") == ["Worth a look: 2"]
    assert texts(page, ".lane > *") == [HOSTILE] * 3
    click_lane(page, 1, 0.25)
    assert texts(page, "#details h3") == ["Bash first", "tool.call", "tool.result"]
    assert str(2**70) in texts(page, "#details dd")
    page.keyboard.press("ArrowRight")
    assert f"command: {HOSTILE}" in texts(page, "#details dd")
    page.click("#in")
    page.click("#in")
    click_lane(page, 1, 0.9)
    assert texts(page, "#details h3")[0].startswith("denied: Bash")
    page.click("#back")
    page.click("#details button")
    assert texts(page, "#details h3")[1:] == ["turn.start", "turn.complete"]
    counts = page.evaluate("[document.title, document.scripts.length, document.images.length]")
    assert counts == ["Treadle report", 2, 0]
    assert requests == [report(log).as_uri()]


def test_the_tasks_come_first_and_their_text_stays_text(tmp_path, page):
    log = write_log(
        tmp_path,
        line(0, "task-add", "factory", taskId="t", text=f"Title\n{HOSTILE}"),
        line(1, "task-state", "factory", taskId="t", state="parked", reason=HOSTILE),
    )
    page.goto(report(log, "--since", "2026-06-01").as_uri())
    page.click(".item summary")
    page.wait_for_selector(".item pre")
    assert texts(page, ".item p, .item pre") == [HOSTILE, f"Title\n{HOSTILE}"]
    assert page.locator(".lead").bounding_box()["y"] < page.locator("#cards").bounding_box()["y"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_legible_in_both_schemes(tmp_path, page, scheme):
    page.emulate_media(color_scheme=scheme)
    page.goto(report(write_log(tmp_path, call(0, 10, deny="No."))).as_uri())

    def color(name):
        value = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        return list(bytes.fromhex(value.strip("# ")))

    def luminance(name):
        return sum(w * (c / 255) ** 2.2 for w, c in zip((0.2126, 0.7152, 0.0722), color(name), strict=True))

    assert (luminance("panel") > 0.5) == (scheme == "light")
    for name in ("text", "quiet", "tool", "good", "warn", "bad"):
        low, high = sorted([luminance(name), luminance("panel")])
        assert (high + 0.05) / (low + 0.05) > 4, name
    painted = "[...document.querySelector('canvas').getContext('2d').getImageData(400, 43, 1, 1).data]"
    assert page.evaluate(painted) == [*color("bad"), 255]


def test_a_hundred_thousand_records_open_and_the_last_can_be_reached(tmp_path, page):
    calls = (call(n, n + 1, f"a{n // 50}", f"step {n}") for n in range(50_000))
    page.goto(report(write_log(tmp_path, *calls)).as_uri())
    assert "1,000 agents · 100,000 records" in texts(page, "#about")[0]
    page.evaluate(
        "document.querySelector('.lane:last-child').scrollIntoView(), new Promise(requestAnimationFrame)"
    )
    click_lane(page, 1000, 0.95)  # only an axis that follows the lanes in view has a call there
    assert texts(page, "#details h3")[0].startswith("Bash step 499")
    page.click(".lane:last-child")
    click_lane(page, 1000, 0.975)
    assert texts(page, "#details h3")[0] == "Bash step 49999"
