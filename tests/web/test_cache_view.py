"""The picture of the cache, the choice among models, and pre-encoding, each against what the server says itself."""

import re

from playwright.sync_api import expect
from support.serving import say

OPENING = "<b>" + "o" * 200


def bars(page):
    return page.tab.get_by_role("group", name="Prefix tree").get_by_role("button")


def key_in(page, holder, name):
    return page.tab.locator(f"#{holder} .legend li", has_text=name).locator("b")


def as_key(key):
    return {"Authorization": f"Bearer {key}"}


def test_the_view_shows_a_tenant_its_own_tree_and_follows_it(visit, serve):
    server = serve("--api-key", "ann", "--api-key", "bob", "--no-pre-encode", "--timeout", 600, "--share-cache-text")
    for ending in ("first", "second"):
        server.chat([say("user", OPENING + ending * 30)], as_key("ann"))
    server.chat([say("user", "Bob's secret" * 20)], as_key("bob"))
    report = server.ask("/cache", headers=as_key("ann"))

    page = visit(server.url + "/#/cache")
    page.enter_key("ann")
    expect(bars(page)).to_have_count(len(report["tree"]))
    expect(bars(page).first).to_contain_text("<b>ooo")
    assert "secret" not in page.tab.content()
    trunk, *others = (bar.bounding_box() for bar in bars(page).all())
    assert len({box["y"] for box in others}) == 2, "the two endings get a row each"
    assert all(box["x"] >= trunk["x"] + trunk["width"] for box in others)
    for state in ("shared", "idle"):
        tokens = sum(run["tokens"] for run in report["tree"] if run["state"] == state)
        assert tokens > 0
        expect(key_in(page, "tree-legend", state)).to_have_text(str(tokens))
        expect(key_in(page, "pool", state)).to_have_text(str(report["pool"][state]))
    reused, total = (sum(each[name] for each in report["requests"]) for name in ("cached_tokens", "prompt_tokens"))
    assert reused > len(OPENING)
    expect(page.tab.locator("#totals dd").first).to_have_text(f"{100 * reused // total}%")
    expect(page.tab.locator("#hit-chart .columns i")).to_have_count(2)

    bars(page).first.press("ArrowDown")
    expect(page.tab.locator("#tree-detail")).to_contain_text("first")

    request = {"messages": [say("user", "Go on")], "temperature": 0, "stream": True}
    with server.open("/v1/chat/completions", request, as_key("ann")):
        expect(key_in(page, "pool", "Active")).not_to_have_text("0")
    expect(key_in(page, "pool", "Active")).to_have_text("0")
    server.chat(headers=as_key("ann"))
    for chart in ("speed", "wait"):
        expect(page.tab.locator(f"#{chart}-chart .columns i")).to_have_count(3)

    page.button("API key").click()
    page.enter_key("bob")
    expect(bars(page).first).to_contain_text("Bob's secret")
    assert "ooo" not in page.tab.content()


def test_the_view_shows_the_text_of_this_browsers_conversations_and_of_no_others(visit, serve, reciter):
    server = serve()
    server.chat([say("user", "A secret " * 20)])
    page = visit(server.url)
    page.ask("My own words " * 10, reciter.says("greeting"))
    page.go_to("Cache")
    expect(bars(page).filter(has_text="My own words")).to_have_count(1)
    expect(bars(page)).to_have_count(len(server.ask("/cache")["tree"]))
    assert "secret" not in page.tab.content()


def test_what_is_on_disk_shows_after_a_restart_and_a_reply_says_that_it_came_from_there(
    visit, serve, reciter, tmp_path, monkeypatch
):
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    server = serve("--cache-dir", tmp_path / "cache")
    page = visit(server.url)
    page.ask("d" * 1000, reciter.says("greeting"))
    server.stop()
    serve("--cache-dir", tmp_path / "cache", "--port", server.port)

    page.go_to("Cache")
    expect(key_in(page, "memory", "On disk")).to_have_text(re.compile(r"^[1-9].* KiB$"))
    page.titles.click()
    page.ask("More")
    expect(page.reply.locator(".reuse")).to_have_text(re.compile(r"reused \([\d,]+ from disk\)"))
    page.go_to("Cache")
    expect(page.tab.locator("#tree .saved").first).to_be_visible()
    expect(page.tab.locator("#totals")).to_contain_text("from disk")


def test_the_picker_chooses_each_conversations_model_and_only_a_message_loads_it(visit, serve, reciter, tmp_path):
    (tmp_path / "second.gguf").write_bytes(reciter.path.read_bytes())
    server = serve("-m", tmp_path / "second.gguf")
    page = visit(server.url)
    picker = page.tab.get_by_role("combobox", name="Model")
    page.ask("One", reciter.says("greeting"))
    expect(picker.locator("option")).to_have_text(["reciter.gguf", "second.gguf (not loaded)"])
    page.go_to("New chat")
    picker.select_option("second.gguf")
    page.go_to("Cache")
    expect(page.tab.locator("#cache")).to_contain_text("second.gguf is not loaded")

    page.go_to("New chat")
    page.ask("Two", reciter.says("farewell"))
    expect(page.reply.locator(".model")).to_have_text("second.gguf")
    expect(page.reply.locator(".context")).to_contain_text("1,000,000")
    expect(picker.locator("option").last).to_have_text("second.gguf")
    assert len(server.ask("/cache?model=second.gguf")["requests"]) == 1
    page.reload()
    expect(picker).to_have_value("second.gguf")
    page.go_to("One")
    expect(picker).to_have_value("reciter.gguf")


def test_the_page_never_offers_or_picks_an_embedder(visit, serve, reciter, tmp_path):
    import transformers
    from support.encoders import save_tiny_bert

    save_tiny_bert(transformers.BertModel, tmp_path / "embedder")
    page = visit(serve("-m", tmp_path / "embedder", "--default-model", "embedder").url)
    expect(page.tab.locator("#model option")).to_have_text(["reciter.gguf (not loaded)"])
    page.ask("One", reciter.says("greeting"))
    expect(page.tab.locator("#model option")).to_have_text(["reciter.gguf"])
    expect(page.tab.locator("#banners")).to_be_empty()

    page = visit(serve("--embeddings").url)
    expect(page.tab.locator("#banners")).to_contain_text("only embed or rerank")
    expect(page.tab.locator("#model")).to_be_hidden()


def test_pre_encoding_is_reported_and_can_be_turned_off_for_one_conversation(page, server, reciter):
    def computed_for_the_next_turn():
        page.ask("?")
        return int(re.search(r"(\d+) computed", page.reply.locator(".reuse").inner_text())[1])

    page.ask("With", reciter.says("greeting"))
    expect(page.reply.locator(".pre-encoding")).to_have_text("Next turn pre-encoded")
    with_it = computed_for_the_next_turn()

    page.go_to("New chat")
    page.button("Settings").click()
    page.tab.get_by_label("Pre-encode the next turn").uncheck()
    page.button("Save").click()
    page.ask("Without", reciter.says("greeting"))
    expect(page.reply.locator(".pre-encoding")).to_have_text("Next turn not pre-encoded")
    assert computed_for_the_next_turn() >= with_it + len("Hello, **world**.")


def test_under_a_prefix_everything_stays_below_it(visit, serve, reciter):
    server = serve("--api-prefix", "/llm/a")
    page = visit(f"http://127.0.0.1:{server.port}/llm/a")
    page.ask("Hi" * 40, reciter.says("hostile"))
    expect(page.answer.locator("math")).to_have_count(1)
    page.go_to("Cache")
    expect(bars(page).first).to_contain_text("Hi")


def test_without_slots_the_view_says_why_it_is_empty(visit, serve):
    page = visit(serve("--no-slots").url + "/#/cache")
    expect(page.tab.locator("#cache")).to_contain_text("--no-slots")
