"""The lag page, in headless Chromium, against real nodes."""

import re
import time
from datetime import datetime

import pytest
from playwright.sync_api import expect, sync_playwright

from data import fill, names
from nodes import LOOPBACK, free_port, frozen, wait_until
from resp import TIMEOUT_S
from voter_faults import seat_voters, unwritable_state_file

PHONE = {"width": 320, "height": 640}
LONG_HOST = "cache-replica-7.cache-headless.production.svc.cluster.invalid"

expect.set_options(timeout=1000 * TIMEOUT_S)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium")


@pytest.fixture
def visit(browser, cleanup):
    """visit(node) opens its page. A request to anywhere else fails the test, as does an error in the console."""

    def open_page(node, may_lose_it=False, **settings):
        origin = f"http://{LOOPBACK}:{node.http_port}/"
        page, problems = browser.new_page(**settings), []
        page.on("request", lambda request: request.url.startswith(origin) or problems.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        expected = re.compile("status of 401" + ("|net::ERR_" if may_lose_it else ""))  # 401 asks for a sign-in
        page.on("console", lambda line: expected.search(line.text) or problems.append(line.text))

        def close():
            page.close()
            assert problems == []

        cleanup.callback(close)
        assert "default-src 'none'" in page.goto(origin).headers["content-security-policy"]
        expect(page.locator("h1")).to_be_visible()
        return page

    return open_page


@pytest.fixture
def primary(start):
    return start(http_port=free_port())


def name(node):
    return f"{LOOPBACK}:{node.port}"


def part(page, within, node):
    return page.locator(f'{within} [data-name="{name(node)}"]')


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")


def test_replica_frozen_for_three_seconds_shows_three_seconds(visit, primary, replica, start_replica):
    start_replica(primary)
    page = visit(primary)
    expect(page.locator("h1")).to_have_text("All 2 replicas are in step")
    with frozen(replica):
        before_write = time.time()
        primary.call("SET", "first", "missed")
        after_write = time.time()
        while not re.search(r" ([2-9]|\d\d)\.\d+ s ", page.text_content("h1")):
            assert time.time() < after_write + TIMEOUT_S
            fill(primary, names("key", 10))
        headline, asked, seen_ms = page.wait_for_function(
            """() => / ([3-9]|\\d\\d)\\.\\d+ s /.test(verdict.innerText) &&
                [document.querySelector("h1").textContent, updated.dateTime, Date.now()]"""
        ).json_value()
        shown_s = float(re.fullmatch(rf"{name(replica)} is (\S+) s behind", headline)[1])
        assert datetime.fromisoformat(asked).timestamp() - after_write - 0.1 <= shown_s
        assert shown_s <= seen_ms / 1000 - before_write + 0.1
        expect(page.locator("#replicas tr").first).to_have_class("behind worst")
        expect(part(page, "#graph .highlight.behind", replica)).to_be_visible()
    expect(page.locator("h1")).to_have_text("All 2 replicas are in step")

    later = visit(primary)
    assert re.fullmatch(rf"{name(replica)} · peak ([3-9]|\d\d|2\.9)\S* s", later.text_content(".highlight text"))

    def readout_beside_the_peak():
        """The graph moves under the pointer, and the lag is 0 from the next second on."""
        later.locator(".highlight circle").hover(force=True, position={"x": 2, "y": 3})
        return later.locator("#readout p").first.text_content()

    wait_until(lambda: re.fullmatch(rf"{name(replica)}\S+ s", readout_beside_the_peak()), "the lag in the readout")


def test_replica_is_shown_syncing_then_in_step_then_disconnected(visit, start, primary, link):
    fill(primary, names("key", 3000), value_bytes=10_000)
    page = visit(primary)
    expect(page.locator("h1")).to_have_text("No replicas")
    link.down.allow(10_000_000)
    replica = start(replicaof=link.address)
    expect(page.locator("h1")).to_have_text(re.compile(rf"{name(replica)} is syncing [2-9]\d%"))
    link.down.open()
    expect(part(page, "#replicas", replica)).to_contain_text("in step")
    replica.stop()
    expect(page.locator("h1")).to_contain_text(f"{name(replica)} is disconnected")
    expect(part(page, "#topology", replica)).to_contain_text("disconnected")


def test_chain_is_drawn_from_its_top_and_from_its_middle(visit, primary, link, start_replica):
    middle = start_replica(link, http_port=free_port())
    far = start_replica(middle)
    page = visit(primary)
    expect(part(page, f'#topology [data-name="{name(middle)}"] + ul', far)).to_be_visible()
    expect(part(page, "#replicas", far)).to_contain_text(f"via {name(middle)}")

    page = visit(middle)
    expect(page.locator("h1")).to_have_text("This node is in step")
    expect(page.locator("#topology .name")).to_have_text([f"{LOOPBACK}:{link.address[1]}", "This node", name(far)])
    link.down.close()
    expect(page.locator("h1")).to_have_text(re.compile(r"This node is \S+ s stale"))
    link.cut()
    expect(page.locator("h1")).to_contain_text("This node is disconnected")


def test_failover_is_marked_once_on_each_node(visit, primary, start_replica):
    heir, bystander = (start_replica(primary, http_port=free_port()) for _ in range(2))
    pages = [visit(node) for node in (primary, heir, bystander)]
    for page in pages:
        expect(page.locator("h1")).to_contain_text("in step")
        assert page.locator(".mark").count() == 0
    heir.call("REPLICAOF", "NO", "ONE")
    for node in bystander, primary:  # else the bystander may rejoin the old primary, and be listed there as having left
        node.call("REPLICAOF", *heir.address)
    headlines = ["This node is in step", "All 2 replicas are in step", "This node is in step"]
    for page, headline, mark in zip(pages, headlines, ["Demoted", "Promoted", "Failover"], strict=True):
        expect(page.locator("h1")).to_have_text(headline)
        expect(page.locator(".mark")).to_have_text([mark])
    assert visit(heir).locator(".mark").all_text_contents() == ["Promoted"]


def test_page_says_that_it_has_lost_the_node_and_recovers(visit, primary, replica):
    page = visit(primary, may_lose_it=True)
    alert = page.get_by_role("alert")
    expect(alert).to_be_hidden()
    with frozen(primary):
        expect(alert).to_contain_text("no answer came")
        expect(page).to_have_title("Lost contact · Lapse")
    expect(alert).to_be_hidden()
    expect(page.locator(".stall").first).to_be_visible()

    replica.stop()
    primary.stop()
    expect(alert).to_contain_text("cannot be reached")
    primary.launch()
    primary.wait_until_listening()
    expect(alert).to_be_hidden()
    expect(page.locator("h1")).to_have_text("No replicas")
    expect(page.locator("#graph .line")).to_have_count(0)


def test_missing_voters_and_the_way_out_are_shown_until_it_is_taken(visit, primary, start_replica):
    replicas = [start_replica(primary) for _ in range(2)]
    seat_voters(primary, *replicas)
    page = visit(primary, may_lose_it=True, viewport=PHONE)
    alert = page.locator("#verdict").get_by_role("alert")

    def expect_refusal(what):
        for text in f"{what} are refused", *map(name, replicas), "CONFIG SET write-acks off":
            expect(alert).to_contain_text(text)
        expect(alert).to_be_in_viewport(ratio=1)
        expect(page).to_have_title("This node has no quorum · Lapse")
        assert overflow(page) == 0

    # They lack no write, so their lag alone would say that all is well.
    with frozen(replicas[0]), frozen(replicas[1]):
        expect_refusal("Writes")
    expect(page.locator("h1")).to_have_text("All 2 replicas are in step")
    expect(alert).to_be_hidden()

    for node in *replicas, primary:
        node.kill()
    primary.launch()
    primary.wait_until_listening()
    expect_refusal("Reads and writes")
    primary.configure(write_acks="off")
    expect(page.locator("h1")).to_have_text("No replicas")
    expect(alert).to_be_hidden()


def test_failing_state_file_is_shown_until_it_is_repaired(visit, primary, start_replica):
    replicas = [start_replica(primary, http_port=free_port()) for _ in range(2)]
    seat_voters(primary, *replicas)
    alert = visit(replicas[0]).get_by_role("alert")
    with unwritable_state_file(replicas[0]):
        expect(alert).to_contain_text("cannot write its state file")
    expect(alert).to_be_hidden()


def test_figures_are_the_nodes_own(visit, primary):
    primary.configure(maxmemory="2mb", maxmemory_policy="allkeys-lru")
    fill(primary, names("brief", 7), "PX", 1)
    wait_until(lambda: primary.info()["expired_keys"] == 7, "the keys to expire")
    fill(primary, names("key", 300), value_bytes=10_000)
    primary.pipeline(("GET", key) for key in ["key:299"] * 3 + ["absent"])
    page = visit(primary)
    expect(page.locator("#hits .note")).to_have_text("75.0% in all")
    expect(page.locator("#expired .note")).to_have_text("7 in all")
    expect(page.locator("#evicted .note")).to_have_text(f"{primary.info()['evicted_keys']} in all")
    expect(page.locator("#memory .note")).to_have_text(re.compile(r"^(9\d|100)% of 2.0 MB"))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_page_fits_a_phone_in_the_readers_colours(visit, primary, start_replica, scheme):
    chain = [primary]
    for _ in range(3):
        chain.append(start_replica(chain[-1], replica_announce_ip=LONG_HOST))
    page = visit(primary, viewport=PHONE, color_scheme=scheme)
    expect(page.locator("#replicas tr")).to_have_count(3)
    chain[-1].stop()
    expect(page.locator("h1")).to_contain_text(f"{LONG_HOST}:{chain[-1].port} is disconnected")
    assert overflow(page) == 0
    colours = page.evaluate("['backgroundColor', 'color'].map(each => getComputedStyle(document.body)[each])")
    paper, ink = (sum(map(int, re.findall(r"\d+", colour))) for colour in colours)
    assert (paper - ink if scheme == "light" else ink - paper) > 600


def test_the_one_behind_stands_out_among_fifty(visit, start, primary):
    replicas = [start(replicaof=primary.address) for _ in range(50)]
    page = visit(primary)
    expect(page.locator("h1")).to_have_text("All 50 replicas are in step")
    straggler = max(replicas, key=lambda node: node.port)
    with frozen(straggler):
        primary.call("SET", "key", "missed")
        expect(page.locator("h1")).to_have_text(re.compile(rf"{name(straggler)} is \S+ s behind"))
        expect(page.locator("#replicas tr").first).to_contain_text(name(straggler))
        expect(page.locator("#replicas tr.ok")).to_have_count(49)
        expect(page.locator("#graph .line.muted")).to_have_count(49)
        expect(page.locator("#topology .crowd .dot")).to_have_count(49)
        expect(part(page, "#topology", straggler)).to_be_in_viewport()


def test_history_is_kept_only_while_http_is_on(primary, replica):
    primary.call("REPLICAOF", LOOPBACK, replica.port)
    wait_until(lambda: "\tdemoted\n" in primary.fetch("/lag").text, "the mark")
    primary.configure(http_port=0)
    primary.configure(http_port=primary.http_port)
    assert "demoted" not in primary.fetch("/lag").text


def test_compression_shows_its_gain_while_it_is_on(visit, primary):
    fill(primary, names("key", 3000), value_bytes=1000)
    page = visit(primary, viewport=PHONE)
    expect(page.locator("#figures .card")).to_have_count(5)
    primary.configure(value_compression="yes")
    wait_until(lambda: primary.info()["compressed_values"] == 3000, "the values to be compressed")

    def shows_the_ratio():
        shown = re.fullmatch(r"(\d+\.\d).", page.locator("#compression .value").inner_text())
        return shown and float(shown[1]) == pytest.approx(float(primary.info()["compression_ratio"]), abs=0.06)

    wait_until(shows_the_ratio, "the page to show the ratio in INFO")
    expect(page.locator("#compression .note")).to_have_text(re.compile(r"saves [12]\.\d MB for \d+% CPU"))
    assert overflow(page) == 0


def sign_in(page, user, password):
    page.get_by_role("link", name="Keys").click()
    page.get_by_label("User").fill(user)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


def ask_why(page, key):
    page.locator("#key").fill(key)
    page.get_by_role("button", name="Ask").click()
    return page.locator("#why")


def test_keys_tab_shows_the_four_answers_as_text_on_a_phone(visit, primary):
    primary.call("ACL", "SETUSER", "operator", "on", ">sésame", "~*", "+lapse", "+select")
    odd, shown = b"<img src=x>\xff\x00\\" + "é\u202e".encode(), r"<img src=x>\xff\x00\\é\xe2\x80\xae"
    fill(primary, [b"<b>page:%d:html" % number for number in range(300)], value_bytes=1000)
    primary.call("SET", odd, "value")
    primary.pipeline([("GET", key) for key in [odd] * 2000 + [f"absent:{number}" for number in range(300)]])
    page = visit(primary, viewport=PHONE)
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    sign_in(page, "operator", "sésame")
    expect(page.locator("#patterns td").first).to_have_text("<b>page:*:html")
    expect(page.locator("#patterns tbody tr").first).to_contain_text("100.0%")
    expect(page.locator("#hot-keys td").first).to_have_text(shown)
    expect(page.locator("#misses .mark")).to_have_text("Today")
    expect(ask_why(page, shown)).to_contain_text(f"{shown} exists")
    primary.call("UNLINK", odd)
    expect(ask_why(page, shown)).to_contain_text(re.compile("was deleted.*unlink"))
    page.get_by_label("Database").fill("1")
    expect(ask_why(page, shown)).to_contain_text("does not exist")
    assert not re.search("NaN|undefined", page.inner_html("#answers"))
    assert overflow(page) == 0
    assert {url.rpartition(str(primary.http_port))[2] for url in urls if "/keys" in url} == {"/keys", "/keys/why"}

    page.get_by_role("button", name="Sign out").click()
    assert "page:" not in page.content()
    page.get_by_role("link", name="Lag").click()
    expect(page.locator("#graph")).to_be_visible()


def test_keys_tab_refuses_a_user_without_a_password_and_drops_one_that_loses_it(visit, primary):
    primary.call("SET", "private", "value")
    page = visit(primary)
    sign_in(page, "default", "anything")
    expect(page.get_by_role("alert")).to_contain_text("has no password")
    primary.call("ACL", "SETUSER", "operator", "on", ">first", "~*", "+lapse")
    sign_in(page, "operator", "first")
    expect(ask_why(page, "private")).to_contain_text("private exists")
    primary.call("ACL", "SETUSER", "operator", "resetpass", ">second")
    expect(page.get_by_role("alert")).to_contain_text("invalid username-password")
    assert "private" not in page.content()
