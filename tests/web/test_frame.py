"""The page by keyboard, on a phone and in both themes, and a server without it."""

from playwright.sync_api import expect


def test_a_chat_needs_only_the_keyboard(page, reciter):
    keys = page.tab.keyboard
    page.set_fields(reciter.rambles)
    page.draft.focus()
    for key in ("a", "Shift+Enter", "b", "Enter"):
        keys.press(key)
    expect(page.answer).to_contain_text("x")
    keys.press("Escape")
    expect(page.reply.locator(".status p")).to_have_text("Stopped.")
    assert page.history() == ["a\nb"]

    for key in ("ArrowUp", "c", "Enter"):
        keys.press(key)
    expect(page.questions).to_have_text(["a\nbc"])
    keys.press("Escape")
    page.await_reply()
    page.button("Previous branch").press("Enter")
    expect(page.questions).to_have_text(["a\nb"])
    expect(page.button("Previous branch")).to_be_focused()

    keys.press("Control+Shift+O")
    expect(page.questions).to_have_count(0)
    expect(page.draft).to_be_focused()
    for key in ("d", "Control+k", "a", "Enter"):
        keys.press(key)
    expect(page.questions).to_have_text(["a\nb"])
    expect(page.draft).to_have_value("")
    page.reload()
    expect(page.questions).to_have_text(["a\nb"])
    keys.press("Control+Shift+O")
    expect(page.draft).to_have_value("d")


def test_a_phone_gets_a_drawer_and_nothing_wider_than_its_screen(visit, server, reciter):
    page = visit(server.url, viewport={"width": 360, "height": 640}, is_mobile=True, has_touch=True)
    page.draft.press("Enter")
    expect(page.draft).to_have_value("\n")
    page.ask("w" * 200, reciter.says("hostile"))
    sidebar = page.tab.get_by_role("navigation")
    for holder in ("html", "#scroller"):
        assert page.tab.locator(holder).evaluate("each => each.scrollWidth") <= 360
    expect(page.button("Regenerate")).to_be_in_viewport()
    expect(sidebar).to_be_hidden()
    page.button("Sidebar").tap()
    page.go_to("New chat")
    expect(sidebar).to_be_hidden()


def test_the_theme_follows_the_system_until_one_is_chosen(visit, server):
    page = visit(server.url, color_scheme="dark")

    def is_dark():
        return page.tab.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")

    assert is_dark()
    page.tab.get_by_role("combobox", name="Theme").select_option("Light")
    page.reload()
    assert not is_dark()


def test_the_page_can_be_turned_off(server, serve):
    for each, status in ((server, 200), (serve("--no-webui"), 404)):
        for path in ("/", "/main.js"):
            with each.open(path) as response:
                assert response.status == status
