"""A conversation keeps its first date while it is cached. A preloaded library moves the server's clock."""

import calendar
import os
from subprocess import PIPE, Popen

import pytest
from support.disk_cache import audit_events, await_disk, contents_of, entries_in, from_disk
from support.scripted_model import CHATML
from support.serving import PATIENCE, bearing, cached, say, words

FIRST, SECOND, THIRD = "01 Mar 2030", "02 Mar 2030", "03 Mar 2030"
DATE = "{{ strftime_now('%d %b %Y') }}"
QUESTION = [say("system", words(300, "system")), say("user", words(300, "question"))]


@pytest.fixture
def set_day(tmp_path):
    def move(day, minute=0):
        (tmp_path / "clock").write_text(str(calendar.timegm((2030, 3, day, 12, minute, 0))))

    move(1)
    return move


@pytest.fixture
def serve_dated(serve_scripted, set_day, build_folder, tmp_path, home):
    def start(*flags, date=DATE, zone="UTC0"):
        (tmp_path / "dated.jinja").write_text(date + CHATML)
        clock = {"LD_PRELOAD": str(build_folder / "libmoved_clock.so"), "MOVED_CLOCK": str(tmp_path / "clock")}
        return serve_scripted("--chat-template-file", tmp_path / "dated.jinja", *flags, env=clock | {"TZ": zone})

    return start


def next_turn(server, messages, headers=None, **fields):
    """Sends `messages`, and returns those of the next turn."""
    return [*messages, server.chat(messages, headers, **fields)["choices"][0]["message"], say("user", "Go on.")]


def date_of(server, messages, headers=None, **fields):
    return server.ask("/apply-template", {"messages": messages} | fields, headers)["prompt"][: len(FIRST)]


@pytest.mark.parametrize("date", [DATE, "{{ date_string }}", "{{ strftime_now('%d %b %Y %H:%M') }}"])
def test_a_conversation_keeps_its_date_and_its_cache(date, serve_dated, set_day):
    server = serve_dated(date=date)
    messages = next_turn(server, QUESTION)
    for day, minute in [(1, 5), (2, 0), (3, 9)]:
        set_day(day, minute)
        assert date_of(server, messages) == FIRST
        assert cached(server.chat(messages)) > 600
        messages = next_turn(server, messages)
    assert date_of(server, QUESTION) == THIRD


def test_conversations_that_begin_alike_keep_their_own_dates(serve_dated, set_day):
    server = serve_dated()
    one = next_turn(server, QUESTION, max_tokens=2)
    set_day(2)
    other = next_turn(server, QUESTION, max_tokens=3)
    set_day(3)
    assert (date_of(server, one), date_of(server, other)) == (FIRST, SECOND)


def test_a_client_may_change_the_reply_or_what_lies_before_it(serve_dated, set_day):
    server = serve_dated()
    *_, reply, again = next_turn(server, [*QUESTION, say("user", "Files")])
    set_day(2)
    assert date_of(server, [*QUESTION, say("user", "Files"), say("assistant", "Cut sh"), again]) == FIRST
    assert date_of(server, [*QUESTION, say("user", "Other files"), reply, again]) == FIRST
    assert date_of(server, [QUESTION[0], say("user", "Another question"), reply, again]) == SECOND


@pytest.mark.parametrize(
    "messages",
    [
        [*QUESTION, say("assistant", "{")],
        [QUESTION[0], say("assistant", "Hello!"), QUESTION[1]],
        [QUESTION[0], say("assistant", "xxxx"), QUESTION[1]],
        [*QUESTION, say("assistant", "An example"), say("user", "One")],
        [*QUESTION, say("assistant", "xxxx"), say("user", "One")],
    ],
    ids=["prefill", "greeting", "greeting like the reply", "example", "example like the reply"],
)
def test_only_a_reply_begins_a_conversation(messages, serve_dated, set_day):
    server = serve_dated()
    assert server.chat(messages)["choices"][0]["message"]["content"].endswith("xxxx")
    set_day(2)
    assert date_of(server, messages) == SECOND


def test_a_reply_that_the_client_began_keeps_the_date(serve_dated, set_day):
    server = serve_dated()
    *_, rest, again = next_turn(server, [*QUESTION, say("assistant", "{")], date="2030-03-03")
    assert date_of(server, [*QUESTION, say("assistant", "{" + rest["content"]), again]) == THIRD


def test_a_date_that_was_set_stays_with_its_conversation(serve_dated):
    server = serve_dated()
    *_, reply, again = messages = next_turn(server, QUESTION, date="2030-03-03")
    *earlier, last_reply, _ = next_turn(server, messages, max_tokens=2)
    assert date_of(server, [*earlier, last_reply, again]) == THIRD
    for history in [
        [QUESTION[0], say("user", "Another question"), reply],
        [*QUESTION, say("assistant", "Another reply")],
        [*QUESTION, say("user", "More"), reply],
        [*QUESTION, say("user", "More"), last_reply],
    ]:
        assert date_of(server, [*history, again]) == FIRST


def test_a_header_tells_of_an_earlier_date(serve_dated, set_day):
    server = serve_dated()
    body = {"messages": next_turn(server, QUESTION)}
    assert server.exchange("/apply-template", body)[2]["Samovar-Kept"] is None
    set_day(2)
    assert server.exchange("/apply-template", body)[2]["Samovar-Kept"] == "date"


def test_a_request_sets_the_date(serve_dated):
    server = serve_dated(date="{{ date_string }}")
    messages = next_turn(server, QUESTION)
    assert date_of(server, messages, date="2030-03-03") == THIRD
    assert date_of(server, messages, chat_template_kwargs={"date_string": SECOND}) == SECOND
    assert date_of(server, next_turn(server, messages, date="2030-03-03")) == THIRD


def test_tokens_are_counted_with_the_conversations_date(serve_dated, set_day):
    server = serve_dated(date="{{ strftime_now('%A') }}")
    system, *messages = next_turn(server, QUESTION)
    count = server.ask("/v1/messages/count_tokens", {"system": system["content"], "messages": messages})
    set_day(2)  # a day with a longer name, which would change the token count
    assert server.ask("/v1/messages/count_tokens", {"system": system["content"], "messages": messages}) == count
    assert server.chat([system, *messages])["usage"]["prompt_tokens"] == count["input_tokens"]


def test_a_history_that_is_cut_to_the_context_keeps_its_date(serve_dated, set_day):
    server = serve_dated("-c", 1024)
    body = {"truncation": "auto", "max_output_tokens": 16}
    server.ask("/v1/responses", body | {"input": QUESTION})
    set_day(2)
    later = [*QUESTION, say("assistant", "Yes."), say("user", words(500, "long"))]
    assert server.ask("/v1/responses", body | {"input": later})["usage"]["input_tokens_details"]["cached_tokens"] > 300


def test_a_date_belongs_to_one_tenant_and_salt(serve_dated, set_day, key_file, cache_dir):
    server = serve_dated("--api-key-file", key_file, "--cache-dir", cache_dir)
    messages = next_turn(server, QUESTION, bearing("sk-ann"))
    server.chat([say("user", "The same day is cached for them too.")], bearing("sk-eve"))
    server.chat([say("user", "The same day is cached for them too.")], bearing("sk-ann"), cache_salt="other")
    set_day(2)
    assert date_of(server, messages, bearing("sk-bob")) == FIRST
    assert date_of(server, messages, bearing("sk-eve")) == SECOND
    assert date_of(server, messages, bearing("sk-ann"), cache_salt="other") == SECOND


def test_a_conversation_that_has_left_the_cache_gets_todays_date(serve_dated, set_day):
    server = serve_dated("-c", 1024, "--cache-ram", 0)
    messages = next_turn(server, QUESTION)
    set_day(2)
    for seed in range(4):
        server.chat([say("user", words(900, seed))], pre_encode=False)
    assert date_of(server, messages) == SECOND


@pytest.mark.parametrize(("day", "zone", "today"), [(2, "UTC0", SECOND), (1, "EAST-14", SECOND)])
def test_the_disk_cache_keeps_the_date_over_a_restart(day, zone, today, serve_dated, set_day, cache_dir):
    server = serve_dated("--cache-dir", cache_dir)
    messages = next_turn(server, QUESTION)
    server.stop()
    set_day(day)
    assert date_of(serve_dated(zone=zone), messages) == today
    server = serve_dated("--cache-dir", cache_dir, zone=zone)
    assert (date_of(server, messages), date_of(server, QUESTION)) == (FIRST, today)
    assert from_disk(server.chat(messages)) > 600


def test_notes_are_sealed_audited_and_discarded_like_pages(serve_dated, set_day, cache_dir, tmp_path):
    server = serve_dated("--cache-dir", cache_dir, "--audit-log", tmp_path / "audit")
    messages = next_turn(server, QUESTION)
    await_disk(server)
    server.stop()
    notes = [path for path in entries_in(cache_dir) if len(path.name) == 32]
    assert len(notes) == sum(event["kind"] == "note" for event in audit_events(tmp_path / "audit", "write")) > 0
    assert not any(b'"time"' in content for content in contents_of(cache_dir).values())
    for path in notes:
        path.write_bytes(path.read_bytes()[:-1])
    set_day(2)
    server = serve_dated("--cache-dir", cache_dir)
    assert date_of(server, messages) == SECOND and "discarded" in server.log


def test_a_chat_in_the_terminal_keeps_its_date_until_it_is_cleared(scripted, set_day, build_folder, tmp_path):
    guard = "{% if strftime_now('%d') != '01' %}{{ raise_exception('A new day') }}{% endif %}"
    (tmp_path / "dated.jinja").write_text(guard + CHATML)
    command = [build_folder / "samovar", "chat", "-m", scripted.path, "-t", "1", "-n", "1", "--temp", "0"]
    command += ["--chat-template-file", tmp_path / "dated.jinja"]
    clock = {
        "LD_PRELOAD": str(build_folder / "libmoved_clock.so"),
        "MOVED_CLOCK": str(tmp_path / "clock"),
        "TZ": "UTC0",
    }
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True, env=os.environ | clock) as chat:
        print("One", file=chat.stdin, flush=True)
        assert chat.stdout.readline() == "x\n"
        set_day(2)
        replies, errors = chat.communicate("Two\n/clear\nThree\n", PATIENCE)
    assert replies == "x\n" and "A new day" in errors
