"""Pictures on the page, with the real SmolVLM."""

import pytest
from PIL import Image
from playwright.sync_api import expect
from support import pictures
from support.picture_files import noise, saved
from support.serving import Server

ATTACH = "Attach pictures or text files"
RED = saved(Image.new("RGB", (40, 30), "red"), "PNG")


@pytest.fixture(scope="module")
def seeing_server(build_folder, smolvlm, tmp_path_factory):
    flags = ["-m", smolvlm, *pictures.ONE_TILE, "-c", 2048, "--temp", 0, "-n", pictures.REPLY_TOKENS]
    started = Server(build_folder / "samovar", flags, tmp_path_factory.mktemp("logs") / "smolvlm.log")
    yield started
    started.stop()


@pytest.fixture
def page(visit, seeing_server):
    opened = visit(seeing_server.url)
    expect(opened.button(ATTACH)).to_be_visible()
    return opened


def part(file):
    return {"type": "image_url", "image_url": {"url": pictures.data_url(file)}}


def text(words):
    return {"type": "text", "text": words}


def chips(page):
    return page.tab.locator("#attached .chip > span")


def test_a_screenshot_gets_transformers_reply_and_is_not_computed_again(page, smolvlm):
    file, question = pictures.screenshot(), pictures.QUESTIONS["screenshot"]
    page.choose_files(ATTACH, {"error.png": file})
    page.ask(question)
    assert page.history() == [[part(file), text(question)]]
    reply = page.stored()[0]["messages"][1]
    assert reply["content"].strip() == pictures.greedy_text(smolvlm, file, question).strip()
    expect(page.answer).to_have_text(reply["content"])

    page.reload()
    page.ask("Why?", {"max_tokens": 1})
    assert page.stored()[0]["messages"][3]["figures"]["reused"] >= reply["figures"]["computed"] > 64


def test_a_picture_stays_through_editing_regenerating_and_exporting(page, visit, seeing_server):
    page.set_fields({"max_tokens": 1})
    page.choose_files(ATTACH, {"red.png": RED, "note.txt": b"tea"})
    page.ask("")
    note = "File note.txt:\n```\ntea\n```"
    page.button("Regenerate").click()
    page.await_reply()
    assert len(page.requests) == 2 and page.history() == [[part(RED), text(note)]]

    page.draft.press("ArrowUp")
    page.button("Remove note.txt").press("Enter")
    page.tab.get_by_label("Edited message").press("Enter")
    expect(page.tab.locator("article.user .branches")).to_have_text("2 / 2")
    page.await_reply()
    assert page.history() == [[part(RED)]]

    other = visit(seeing_server.url)
    other.import_file(page.export())
    other.go_to("red.png")
    other.reload()
    expect(other.tab.get_by_role("img", name="red.png")).to_have_js_property("naturalWidth", 40)
    other.ask("Colour?")
    assert other.history()[0] == [part(RED)]
    expect(other.reply.locator(".problem")).to_have_count(0)


def test_a_picture_is_pasted_dropped_and_removed(page):
    # This is what a browser's "Copy image" puts on the clipboard. With plain text too, it comes from an office program.
    copy = """async ([bytes, others]) => {
      const items = { "image/png": new Blob([new Uint8Array(bytes)], { type: "image/png" }) };
      for (const type of others) items[type] = new Blob(["cells"], { type });
      await navigator.clipboard.write([new ClipboardItem(items)]);
    }"""
    for others in (["text/html"], ["text/html", "text/plain"]):
        page.tab.evaluate(copy, [list(RED), others])
        page.draft.press("Control+v")
        expect(chips(page)).to_have_text(["image.png"])
    expect(page.draft).to_have_value("cells")

    carry = """files => {
      const carried = new DataTransfer();
      for (const [name, bytes] of Object.entries(files)) carried.items.add(new File([new Uint8Array(bytes)], name));
      return carried;
    }"""
    files = {"a.jpg": saved(noise(), "JPEG"), "b.gif": saved(noise(), "GIF"), "misnamed.txt": saved(noise(), "WEBP")}
    carried = page.tab.evaluate_handle(carry, {name: list(file) for name, file in files.items()})
    page.tab.locator("#scroller").dispatch_event("drop", {"dataTransfer": carried})
    expect(page.tab.locator("#announcer")).to_have_text("Attached a.jpg, b.gif, misnamed.txt.")
    thumbnails = page.tab.locator("#attached img").all()
    assert [each.get_attribute("src") for each in thumbnails[1:]] == [*map(pictures.data_url, files.values())]

    page.button("Remove b.gif").press("Enter")
    expect(chips(page)).to_have_text(["image.png", "a.jpg", "misnamed.txt"])
    expect(page.draft).to_be_focused()


def test_each_refused_file_is_named_with_its_reason(page, tmp_path):
    refused = {
        "cut.png": (RED[:20], "The picture is damaged."),
        "heavy.png": (RED + bytes(20 * 2**20), "It is larger than 20 MiB."),
        "vast.png": (saved(Image.new("1", (8193, 8192)), "PNG"), "It has more than 67,108,864 pixels."),
        "old.bmp": (saved(noise(), "BMP"), "The model reads only text, in UTF-8 or UTF-16, and JPEG, PNG, WebP"),
    }
    files = {name: file for name, (file, _) in refused.items()} | {"red.png": RED}
    for name, file in files.items():
        (tmp_path / name).write_bytes(file)  # Playwright is slow to pass on a large buffer
    page.tab.locator("#attach-files").set_input_files([tmp_path / name for name in files])
    for name, (_, reason) in refused.items():
        expect(page.notice).to_contain_text(f"{name} was not attached. {reason}")
    expect(chips(page)).to_have_text(["red.png"])


def test_the_keyboard_enlarges_a_picture_up_to_the_width_of_a_phone(visit, server):
    page = visit(server.url, viewport={"width": 360, "height": 640})
    attachment = {"name": "tall.png", "picture": pictures.data_url(saved(Image.new("RGB", (900, 1200)), "PNG"))}
    record = {"version": 2, "id": "a", "messages": [{"id": "b", "role": "user", "attachments": [attachment]}]}
    page.with_database("readwrite", "table.put(argument)", record)
    page.reload()
    page.tab.evaluate("location.hash = '#/chat/a'")
    picture = page.tab.get_by_role("img", name="tall.png")
    expect(picture).to_have_js_property("naturalWidth", 900)
    assert picture.bounding_box()["height"] <= 192
    page.tab.locator(".picture summary").press("Enter")
    assert 300 < picture.bounding_box()["width"] <= 360 < picture.bounding_box()["height"]
