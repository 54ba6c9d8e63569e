"""Chromium, and a real server whose model recites scripts."""

import itertools
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright
from support.scripted_model import write_scripted_model
from support.serving import PATIENCE, Server
from support.web_page import WebPage

HOSTILE = """<script>window.ran = 1</script><img src="x" onerror="window.ran = 1">

<iframe src="https://elsewhere.invalid/"></iframe><style>body { display: none }</style>

<a href="javascript:window.ran = 1">raw</a> <javascript:window.ran=1> &lt;b&gt;

[one](javascript:window.ran=1) [two](JaVaScRiPt:window.ran=1) [three](<java\tscript:window.ran=1>)
[four](data:text/html,x) [five](//elsewhere.invalid/) [six](/slots) [seven](&#106;avascript:window.ran=1)

![spy](https://elsewhere.invalid/pixel.png) [safe](https://elsewhere.invalid/?q="onmouseover="window.ran=1)

$\\href{javascript:window.ran=1}{x}$

| <svg onload="window.ran = 1"> |
|---|

```"><img src=x>
</code></pre><script>window.ran = 1</script>
```"""

SCRIPTS = {
    "greeting": ["Hel", "lo, **wor", "ld**."],
    "farewell": ["Good", "bye."],
    "code": ["Run:\n\n``", "`python\nif a < b:", "\n\tprint('&amp;')\n`", "``\n\nDone."],
    "thought": ["<think>", "\nLet me", " see.\n", "</think>", "\n\nIt is", " 4."],
    "hostile": [HOSTILE[start : start + 40] for start in range(0, len(HOSTILE), 40)],
}


@pytest.fixture(scope="session")
def reciter(tmp_path_factory):
    """says(NAME) gives the fields that make the model recite a script. With `rambles` it writes "x" without end."""
    path = tmp_path_factory.mktemp("reciter") / "reciter.gguf"
    starts = write_scripted_model(path, SCRIPTS)
    return SimpleNamespace(
        path=path, says=lambda name: {"logit_bias": starts[name], "temperature": 0}, rambles={"temperature": 0}
    )


@pytest.fixture(scope="package")
def start_server(build_folder, reciter, tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("logs"), itertools.count()

    def start(*words):
        flags = ["-m", reciter.path, "-t", 1, "-c", 1_000_000, "--no-lookup", "--drain-timeout", 0, *words]
        return Server(build_folder / "samovar", flags, folder / f"{next(numbers)}.log")

    return start


@pytest.fixture(scope="package")
def server(start_server):
    started = start_server()
    yield started
    started.stop()


@pytest.fixture
def serve(start_server):
    """serve(*flags) starts a server for one test, which may end it."""
    started = []
    yield lambda *words: started.append(start_server(*words)) or started[-1]
    for each in started:
        if each.process.poll() is None:
            each.stop()


@pytest.fixture(scope="package")
def browser():
    # The shell is Chromium without the windows, which take most of the time of a short test.
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if program is None:
        pytest.skip("chromium is missing")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        # No name resolves, so the page is always tested offline.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-gpu"]
        launched = playwright.chromium.launch(executable_path=program, args=flags)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """visit(url) opens the page in a fresh profile, or in the one of the page `beside`.

    The test fails if a script throws, the page breaks its own policy, or it asks for anything outside its address.
    """
    profiles, flaws = [], []

    def open_page(url, beside=None, script="", **options):
        if beside is None:
            profiles.append(browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options))
        tab = (beside.tab.context if beside else profiles[-1]).new_page()
        tab.set_default_timeout(PATIENCE * 1000)
        tab.on("pageerror", lambda error: flaws.append(error.stack))
        tab.on("console", lambda line: "Content Security Policy" in line.text and flaws.append(line.text))
        tab.on("request", lambda request: request.url.startswith(url.split("#")[0]) or flaws.append(request.url))
        tab.on("dialog", lambda dialog: dialog.accept() if dialog.type == "beforeunload" else dialog.dismiss())
        if script:
            tab.add_init_script(script)
        tab.goto(url)
        opened = WebPage(tab)
        opened.await_start()
        return opened

    yield open_page
    for profile in profiles:
        profile.close()
    assert flaws == []


@pytest.fixture
def page(visit, server):
    return visit(server.url)
