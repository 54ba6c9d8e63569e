"""Drives the web page as a user does, by the names and roles of its controls."""

import json

from playwright.sync_api import expect


class WebPage:
    def __init__(self, tab):
        self.tab = tab
        self.draft = tab.get_by_role("textbox", name="Message", exact=True)
        self.questions = tab.locator("article.user .bubble")
        self.replies = tab.locator("article.assistant")
        self.reply = self.replies.last
        self.answer = self.reply.locator("> .markdown")
        self.titles = tab.locator("#conversations a > span")
        self.notice = tab.locator("#notices")
        self.banners = tab.locator("#banners")
        self.requests = []  # the body of each chat request
        tab.on("request", lambda r: r.url.endswith("/chat/completions") and self.requests.append(r.post_data_json))

    def button(self, name, within=None):
        return (within or self.tab).get_by_role("button", name=name, exact=True)

    def go_to(self, name):
        self.tab.get_by_role("link", name=name, exact=True).click()
        expect(self.tab.locator("#cache" if name == "Cache" else "#chat")).to_be_visible()
        if name == "New chat":
            expect(self.replies).to_have_count(0)

    def set_fields(self, fields):
        self.button("Settings").click()
        self.tab.locator("#more-settings").evaluate("details => details.open = true")
        self.tab.get_by_label("Other request fields").fill(json.dumps(fields))
        self.button("Save").click()

    def enter_key(self, key):
        self.tab.get_by_role("dialog", name="API key").get_by_label("Key").fill(key)
        self.button("Save").click()

    def send(self, text):
        before = self.replies.count()
        self.draft.fill(text)
        self.button("Send").click()
        expect(self.replies).to_have_count(before + 1)

    def await_reply(self):
        expect(self.reply).to_have_attribute("aria-busy", "false")

    def ask(self, text, fields=None):
        if fields is not None:
            self.set_fields(fields)
        self.send(text)
        self.await_reply()

    def history(self):
        """The content of each message in the latest request."""
        return [message["content"] for message in self.requests[-1]["messages"]]

    def choose_files(self, button, files):
        with self.tab.expect_file_chooser() as chooser:
            self.button(button).click()
        chooser.value.set_files([{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()])

    def import_file(self, data):
        self.choose_files("Import conversations", {"chats.json": data})

    def export(self):
        with self.tab.expect_download() as download:
            self.button("Export all conversations").click()
        return download.value.path().read_bytes()

    def with_database(self, mode, request, argument=None):
        """Runs `request`, JavaScript that uses the IndexedDB object store `table`. It sees all earlier writes."""
        script = """argument => new Promise((resolve) => {
          indexedDB.open("samovar").onsuccess = ({ target }) => {
            const transaction = target.result.transaction("conversations", "MODE");
            const table = transaction.objectStore("conversations");
            const request = REQUEST;
            transaction.oncomplete = () => resolve(request.result);
          };
        })"""
        return self.tab.evaluate(script.replace("MODE", mode).replace("REQUEST", request), argument)

    def stored(self):
        return self.with_database("readonly", "table.getAll()")

    def reload(self):
        self.stored()
        self.tab.reload()
        self.await_start()

    def await_start(self):
        expect(self.tab.locator("#conversations > *")).not_to_have_count(0)
