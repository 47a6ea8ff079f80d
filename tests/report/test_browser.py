"""The page in headless Chromium, driven through its DevTools pipe."""

import base64
import json
import os
import re
import select
import shutil
import subprocess

import pandas as pd
import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
FLAGS += " --disable-component-update --remote-debugging-pipe --window-size=1100,900"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")


class Browser:
    def __init__(self, process):
        self.process, self.unread, self.events, self.session = process, b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium did not answer"
            chunk = self.process.stdout.read(1 << 20)
            assert chunk, "Chromium has ended"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params} | self.session).encode() + b"\0"
        )
        while "id" not in (message := self.receive()):
            pass
        return message["result"]

    def heard(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self.receive()

    def value(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer
        return answer["result"].get("value")

    def drag(self, selector, start=0.5, end=0.5):
        """Press and release the mouse at these shares of an element's width."""
        self.value(f"(element = document.querySelector({selector!r})).scrollIntoView({{block: 'center'}})")
        box = self.value("element.getBoundingClientRect().toJSON()")
        for kind, share in ("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end):
            place = {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    @property
    def complaints(self):
        return self.heard(
            "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded", "Page.javascriptDialogOpening"
        )

    @property
    def requests(self):
        urls = [event["request"]["url"] for event in self.heard("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    @property
    def dates(self):
        return pd.to_datetime(self.value("[...document.querySelectorAll('#chart .time')].map(t => t.textContent)"))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    # Chromium reads its commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()


def test_the_page_needs_no_network_and_every_control_works_without_an_error(browser, catchment_page):
    browser.open(catchment_page)
    for button in ("ahead", "log", "all", "in", "earlier", "later", "out", "held", "free"):
        before = browser.value("chart.innerHTML.replace(/<g id=.pointer.*/, '')")
        browser.drag(f"#{button}")
        assert browser.value("chart.innerHTML.replace(/<g id=.pointer.*/, '')") != before, button
    assert browser.value("document.images.length > 8 && [...document.images].every(image => image.naturalWidth)")
    assert browser.complaints == []
    assert browser.requests == [catchment_page.as_uri()]


def test_the_harness_notices_an_error_and_a_request(browser, tmp_path):
    (page := tmp_path / "faulty.html").write_text("<img src='absent.png'><script>absent()</script>")
    browser.open(page)
    assert browser.complaints
    assert (tmp_path / "absent.png").as_uri() in browser.requests


def test_dragging_zooms_and_the_readout_is_the_record_in_its_own_unit(browser, catchment_page, gauged):
    browser.open(catchment_page)
    browser.drag("#all")
    assert browser.dates[-1] - browser.dates[0] > pd.Timedelta("1000D")
    browser.drag("#chart", 0.50, 0.53)
    assert pd.Timestamp("2003-04-01") < browser.dates[0] < browser.dates[-1] < pd.Timestamp("2003-08-01")
    day, flow = re.match(r"(\S+) · flow \(m³/s\): observed (\S+),", browser.value("readout.textContent")).groups()
    assert float(flow) == pytest.approx(gauged.loc[day, "flow (m3/s)"], rel=0.01)


def test_a_row_of_the_flood_table_zooms_to_its_event(browser, catchment_page):
    browser.open(catchment_page)
    browser.drag(".events tbody tr")
    peak = pd.Timestamp(browser.value("document.querySelector('.events td').textContent"))
    assert peak - pd.Timedelta("40D") < browser.dates[0] < peak < browser.dates[-1] < peak + pd.Timedelta("40D")


def test_a_column_named_in_markup_is_shown_as_text(browser, hostile_page):
    browser.open(hostile_page)
    browser.drag("#chart")
    for place in ("h1", "#findings", "#chart", "#readout", "#equation", "#data"):
        assert "<b>flow</b>" in browser.value(f"document.querySelector('{place}').textContent")
    assert browser.value("document.querySelectorAll('b, [onerror]').length") == 0
    assert browser.complaints == []
    assert browser.requests == [hostile_page.as_uri()]


def test_it_prints_with_the_chart_and_without_the_controls(browser, catchment_page):
    browser.open(catchment_page)
    browser.call("Emulation.setEmulatedMedia", media="print")
    shown = browser.value("['#chart .mean', 'nav', '#all'].map(one => document.querySelector(one).checkVisibility())")
    browser.call("Emulation.setEmulatedMedia", media="")
    assert shown == [True, False, False]
    assert 4 < base64.b64decode(browser.call("Page.printToPDF")["data"]).count(b"/Type /Page\n") < 14
