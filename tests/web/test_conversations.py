"""Storage, search, export and import. A file conversations-N.json is never changed: every release must open it."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

FIRST_VERSION = (Path(__file__).parent / "conversations-1.json").read_bytes()
SECOND_VERSION = (Path(__file__).parent / "conversations-2.json").read_bytes()


def changed(change):
    file = json.loads(FIRST_VERSION)
    change(file, file["conversations"][0]["messages"])
    return json.dumps(file).encode()


@pytest.mark.parametrize("source", ["file", "browser"])
def test_the_first_version_opens(page, source):
    if source == "file":
        page.import_file(FIRST_VERSION)
    else:
        record = {"version": 1} | json.loads(FIRST_VERSION)["conversations"][0]
        page.with_database("readwrite", "table.put(argument)", record)
        page.reload()
    page.go_to("Tea for two")
    expect(page.answer).to_have_text("About ten minutes.")
    expect(page.reply.locator(".figures li")).to_have_text(
        [
            *["SmolLM2-360M-Instruct", "41.5 tokens/s", "128 reused (64 from disk), 21 computed"],
            *["161 / 8,192 context", "Next turn pre-encoded"],
        ]
    )
    page.ask("Thanks")
    question = "File label.txt:\n```\nИван-чай, 50 g\n```\n\nHow long should it steep?"
    assert page.history() == ["Be brief.", question, "About **ten** minutes.", "Thanks"]
    assert page.requests[-1].items() >= {"reasoning_effort": "low", "pre_encode": False, "max_tokens": 3}.items()
    page.button("Next branch").click()
    expect(page.reply.locator(".problem")).to_have_text("The connection to the server was lost.")


def test_the_first_version_is_kept_whole_beside_one_with_pictures(page):
    [first], [second] = (json.loads(file)["conversations"] for file in (FIRST_VERSION, SECOND_VERSION))
    page.with_database("readwrite", "table.put(argument)", {"version": 1} | first)
    page.reload()
    assert json.loads(page.export()) == json.loads(FIRST_VERSION)

    page.import_file(SECOND_VERSION)
    page.go_to("Is it ready?")
    page.reload()
    expect(page.tab.get_by_role("img", name="cup.png")).to_have_js_property("naturalWidth", 3)
    assert page.stored() == [{"version": 1} | first, {"version": 2} | second]
    assert json.loads(page.export()) == json.loads(SECOND_VERSION) | {"conversations": [second, first]}


def test_the_manuals_example_opens(page):
    manual = (Path(__file__).parents[2] / "docs/web.md").read_text("utf-8")
    page.import_file(manual.split("```json")[1].split("```")[0].encode())
    page.go_to("Tea")
    expect(page.answer).to_have_text("Ten minutes.")


def test_an_export_opens_in_another_browser_and_merges_back(page, visit, server, reciter):
    page.ask("One", reciter.says("greeting"))
    page.go_to("New chat")
    page.ask("Two", reciter.says("farewell"))

    other = visit(server.url)
    exported = page.export()
    other.import_file(exported)
    expect(other.notice).to_contain_text("Imported 2 conversations.")
    other.reload()
    expect(other.titles).to_have_text(["Two", "One"])
    assert json.loads(other.export()) == json.loads(exported)

    other.go_to("Two")
    expect(other.answer).to_have_text("Goodbye.")
    other.ask("There")
    page.ask("Here")
    page.import_file(other.export())
    expect(page.notice).to_contain_text("Merged 2")
    expect(page.titles).to_have_count(2)
    page.button("Previous branch").click()
    expect(page.questions).to_have_text(["Two", "There"])


def test_a_flawed_file_is_refused_whole_and_the_flaw_is_named(page):
    flawed = {
        "not JSON": FIRST_VERSION[:-20],
        "not an export": b"[]",
        "format version 3": changed(lambda file, _: file.update(version=3)),
        "conversations[1] is not an object": changed(lambda file, _: file["conversations"].append(7)),
        "messages[1].content is not a text": changed(lambda _, messages: messages[1].update(content={})),
        "messages[0] has no earlier message": changed(lambda _, messages: messages[0].update(parent="b1")),
        "attachments[0].picture is not the data URL": changed(
            lambda _, messages: messages[0]["attachments"][0].update(picture="https://elsewhere.invalid/a.png")
        ),
        "messages[2].id is not": changed(lambda _, messages: messages[2].update(id='"] *')),
    }
    for flaw, data in flawed.items():
        page.import_file(data)
        expect(page.notice).to_contain_text(flaw)
    assert page.stored() == []


def test_a_later_releases_record_is_left_as_it_is(page):
    record = {"version": 3, "id": "later", "unknown": True}
    page.with_database("readwrite", "table.put(argument)", record)
    page.reload()
    expect(page.notice).to_contain_text("Update samovar")
    assert page.stored() == [record]


def test_search_rename_delete_and_undo(page, reciter):
    page.ask("Coffee", reciter.says("greeting"))
    page.import_file(FIRST_VERSION)
    search = page.tab.get_by_label("Search conversations")
    for query, titles in (("", ["Coffee", "Tea for two"]), ("иван TEA", ["Tea for two"]), ("tea (world", [])):
        search.fill(query)
        expect(page.titles).to_have_text(titles)
    search.fill("amber")
    expect(page.tab.locator("#conversations mark")).to_have_text("amber")
    search.press("Enter")
    expect(page.answer).to_have_text("Until it is amber")
    search.fill("")

    for title in ("Herbs", "Herbs", "<i>Herbs</i>"):
        page.titles.last.hover()
        page.button("Rename").click()
        page.tab.get_by_label("Title").fill(title)
        page.tab.keyboard.press("Enter")
        expect(page.titles).to_have_text(["Coffee", title])
    page.button("Delete").click()
    expect(page.replies).to_have_count(0)
    assert [record["title"] for record in page.stored()] == ["Coffee"]
    page.button("Undo").click()
    page.reload()
    expect(page.titles).to_have_text(["Coffee", "<i>Herbs</i>"])


def test_two_tabs_show_each_others_changes(page, visit, reciter):
    page.ask("One", reciter.says("greeting"))
    page.stored()
    second = visit(page.tab.url, beside=page)
    second.ask("Two")
    expect(page.questions).to_have_text(["One", "Two"])
    second.titles.hover()
    second.button("Delete").click()
    expect(page.titles).to_have_count(0)
    expect(page.questions).to_have_count(0)


def test_full_storage_is_reported_and_loses_nothing_while_the_page_is_open(page, reciter):
    page.tab.evaluate("""() => {
      const { put } = IDBObjectStore.prototype;
      IDBObjectStore.prototype.put = function (record) {
        if (window.hasRoom) return put.call(this, record);
        throw new DOMException("", "QuotaExceededError");
      };
    }""")
    page.ask("One", reciter.says("greeting"))
    expect(page.banners).to_contain_text("storage is full")
    assert b"Hello, **world**." in page.export()
    page.tab.evaluate("window.hasRoom = true")
    page.ask("Two")
    expect(page.banners).to_be_empty()
    assert len(page.stored()[0]["messages"]) == 4
