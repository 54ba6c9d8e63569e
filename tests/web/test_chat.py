"""Talking to the model: replies, stopping, branches, files, settings, and a server that goes away."""

import re

import pytest
from playwright.sync_api import expect
from support.serving import eventually

# Passes on the server's events up to the first that holds window.holdAt, and the rest at window.release().
HOLDS_THE_STREAM = """
const realFetch = fetch;
window.fetch = async (path, options) => {
  const response = await realFetch(path, options);
  if (!options?.body) return response;
  const events = (await response.text()).split(/(?<=\\n\\n)/);
  return new Response(new ReadableStream({
    async pull(stream) {
      const event = events.shift();
      stream.enqueue(new TextEncoder().encode(event));
      window.latestEvent = event;
      if (event.includes(window.holdAt)) await new Promise((resolve) => (window.release = resolve));
      if (events.length === 0) stream.close();
    },
  }));
};
"""


def test_a_chat_goes_on_from_the_cache_and_says_so(visit, serve, reciter):
    page = visit(serve("-c", 4096).url)
    page.ask("Hi <b>there</b>", reciter.says("greeting"))
    expect(page.questions).to_have_text(["Hi <b>there</b>"])
    expect(page.answer).to_have_text("Hello, world.")
    expect(page.answer.locator("strong")).to_have_text("world")
    prompt = len("user\nHi <b>there</b>\nassistant\n") + 3
    expect(page.reply.locator(".reuse")).to_have_text(f"0 reused, {prompt} computed")
    expect(page.reply.locator(".context")).to_have_text(f"{prompt + 4} / 4,096 context")
    expect(page.reply.locator(".speed")).to_have_text(re.compile(r"^[\d,.]+ tokens/s$"))

    page.ask("More")
    assert page.history() == ["Hi <b>there</b>", "Hello, **world**.", "More"]
    assert int(page.reply.locator(".reuse").inner_text().split()[0]) >= prompt
    expect(page.tab).to_have_title("Hi <b>there</b> · samovar")


def test_progress_and_partial_markdown_show_while_a_reply_arrives(visit, server, reciter):
    page = visit(server.url, script=HOLDS_THE_STREAM)
    page.set_fields(reciter.says("code") | {"cache_prompt": False})
    page.tab.evaluate("window.holdAt = 'prompt_progress'")
    page.send("p" * 2000)
    expect(page.reply.locator(".status")).to_have_text(re.compile(r"^Read [\d,]+ of 2,019 tokens"))
    processed = page.tab.evaluate("JSON.parse(latestEvent.slice('data:'.length)).prompt_progress.processed")
    expect(page.reply.get_by_role("progressbar")).to_have_attribute("value", str(processed))

    page.tab.evaluate("window.holdAt = 'if a < b'; window.release()")
    expect(page.answer.locator("pre")).to_have_text("if a < b:")
    expect(page.reply.get_by_role("progressbar")).to_have_count(0)
    first_paragraph = page.answer.locator("p").element_handle()
    page.tab.evaluate("window.release()")
    page.await_reply()
    expect(page.answer.locator("p")).to_have_text(["Run:", "Done."])
    assert first_paragraph.evaluate("node => node.isConnected"), "a selection in it would have been lost"

    page.button("Copy code").click()
    expect(page.tab.locator("#announcer")).to_have_text("Copied.")
    assert page.tab.evaluate("navigator.clipboard.readText()") == "if a < b:\n\tprint('&amp;')"


def test_reasoning_is_folded_and_goes_back_apart_from_the_answer(visit, serve, reciter, shared):
    page = visit(serve("--chat-template-file", shared / "data/templates/Qwen-Qwen3-0.6B.jinja").url)
    page.ask("2 + 2?", reciter.says("thought"))
    expect(page.answer).to_have_text("It is 4.")
    expect(page.tab.get_by_text("Let me see.")).to_be_hidden()
    page.reply.get_by_text("Reasoning").click()
    expect(page.tab.get_by_text("Let me see.")).to_be_visible()
    page.ask("Sure?")
    assert page.requests[-1]["messages"][1]["reasoning_content"].strip() == "Let me see."


def test_stopping_ends_the_servers_work_and_the_reply_can_be_continued(page, server, reciter):
    page.set_fields(reciter.rambles)
    page.send("Go")
    expect(page.answer).to_contain_text("xxx")
    page.button("Stop").click()
    expect(page.reply.locator(".status p")).to_have_text("Stopped.")
    server.await_idle()

    text = page.answer.inner_text()
    page.set_fields(reciter.says("farewell"))
    page.button("Continue").click()
    expect(page.answer).to_have_text(text + "Goodbye.")
    assert page.history() == ["Go", text]


def test_editing_and_regenerating_make_branches_that_outlast_a_reload(page, reciter):
    page.ask("First", reciter.says("greeting"))
    page.ask("Second")
    page.set_fields(reciter.says("farewell"))
    page.button("Regenerate", page.reply).click()
    expect(page.answer).to_have_text("Goodbye.")
    expect(page.reply.locator(".branches")).to_have_text("2 / 2")
    assert page.history() == ["First", "Hello, **world**.", "Second"]

    first = page.tab.locator("article.user").first
    page.button("Edit", first).click()
    page.tab.get_by_label("Edited message").fill("Other")
    page.button("Send", first).click()
    expect(page.questions).to_have_text(["Other"])
    page.await_reply()
    assert page.history() == ["Other"]

    page.button("Previous branch", first).click()
    page.button("Previous branch", page.reply).click()
    page.reload()
    expect(page.questions).to_have_text(["First", "Second"])
    expect(page.answer).to_have_text("Hello, world.")
    expect(page.tab.locator(".branches")).to_have_text(["1 / 2", "1 / 2"])

    page.button("Edit", page.reply).click()
    page.tab.get_by_label("Edited message").fill("My words")
    page.button("Save", page.reply).click()
    page.ask("Third")
    assert page.history() == ["First", "Hello, **world**.", "Second", "My words", "Third"]


def test_a_reload_during_a_reply_keeps_what_had_come(page, reciter):
    page.set_fields(reciter.rambles)
    page.send("Go")
    eventually(lambda: "xxx" in page.stored()[0]["messages"][1]["content"])
    page.reload()
    expect(page.answer).to_contain_text("xxx")
    expect(page.button("Continue")).to_be_visible()


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_a_server_that_goes_away_midway_costs_nothing_but_the_rest_of_the_reply(visit, serve, reciter, ending):
    server = serve()
    page = visit(server.url)
    page.set_fields(reciter.rambles)
    page.send("Go")
    expect(page.answer).to_contain_text("xxx")
    getattr(server.process, ending)()
    expect(page.reply.locator(".problem")).to_contain_text("was lost" if ending == "kill" else "shutting down")
    server.process.wait()
    text = page.answer.inner_text()
    assert page.stored()[0]["messages"][1]["content"] == text

    page.ask("Still there?", reciter.says("greeting"))
    expect(page.reply.locator(".problem")).to_contain_text("cannot be reached")
    expect(page.banners).to_contain_text("cannot be reached")
    serve("--port", server.port)
    expect(page.banners).to_be_empty()
    page.button("Try again").click()
    expect(page.answer).to_have_text("Hello, world.")
    assert page.history() == ["Go", text, "Still there?"]


def test_text_files_are_attached_as_text_and_others_are_refused(page, reciter):
    markup = "<img src=x>\n```\n"
    files = {
        "<i>.html": markup.encode(),
        "wide.txt": "żółw".encode("utf-16"),
        "extra.txt": b"no",
        "a.png": b"\x89PNG\0",
    }
    page.choose_files("Attach text files", files)
    expect(page.notice).to_contain_text("a.png was not attached. This model cannot see pictures.")
    page.button("Remove extra.txt").click()
    page.ask("Compare", reciter.says("greeting"))
    assert page.history() == [f"File <i>.html:\n````\n{markup}````\n\nFile wide.txt:\n```\nżółw\n```\n\nCompare"]
    page.tab.get_by_text("<i>.html").click()
    expect(page.tab.locator("article.user details[open] pre")).to_have_text(markup)
    expect(page.tab.locator("#attached")).to_be_empty()


def test_settings_reach_the_server_and_belong_to_one_conversation(visit, serve):
    page = visit(serve("--temp", 0.35, "-n", 2, "-c", 256).url)
    tab = page.tab
    page.button("Settings").click()
    expect(tab.get_by_label("Temperature")).to_have_attribute("placeholder", "0.35")
    tab.get_by_label("System prompt").fill("Be brief.")
    tab.get_by_label("Temperature").fill("0")
    tab.get_by_label("Max tokens").fill("5")
    tab.get_by_text("More", exact=True).click()
    for flawed in ("{oops", "[]", '{"stream": false}'):
        tab.get_by_label("Other request fields").fill(flawed)
        page.button("Save").click()
        expect(tab.locator("#other-fields:invalid")).to_be_visible()
    tab.get_by_label("Other request fields").fill("")
    page.button("Save").click()
    page.ask("Hi")
    expect(page.answer).to_have_text("xxxxx")
    expect(page.reply.locator(".status")).to_contain_text("reached the limit")
    assert page.requests[-1]["messages"][0] == {"role": "system", "content": "Be brief."}
    assert page.requests[-1]["temperature"] == 0
    expect(tab.locator("#shown-system")).to_contain_text("Be brief.")

    page.go_to("New chat")
    expect(tab.locator("#shown-system")).to_be_hidden()
    page.ask("y" * 300)
    assert len(page.history()) == 1 and "temperature" not in page.requests[-1]
    expect(page.reply.locator(".problem")).to_contain_text("256")

    page.button("Settings").click()
    tab.get_by_label("System prompt").fill("Always.")
    tab.get_by_label("Start new conversations").check()
    page.button("Save").click()
    page.reload()
    page.go_to("New chat")
    page.ask("Hi")
    assert page.history() == ["Always.", "Hi"]


def test_the_page_asks_for_the_key_and_remembers_it(visit, serve, reciter):
    page = visit(serve("--api-key", "sesame").url)
    dialog = page.tab.get_by_role("dialog", name="API key")
    for key, problem in (("wrong", "does not accept"), ("ключ", "only ASCII")):
        page.enter_key(key)
        expect(dialog).to_contain_text(problem)
    page.enter_key("sesame")
    expect(dialog).to_be_hidden()
    page.reload()
    page.ask("Hi", reciter.says("greeting"))
    expect(page.answer).to_have_text("Hello, world.")
    assert b"sesame" not in page.export()
