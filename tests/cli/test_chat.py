"""chat, from a pipe and in a terminal."""

import re
import shlex

import pexpect
import pytest

FORCED = ["-l", "256+inf"]  # the tiny model then says "th" over and over


@pytest.fixture
def in_terminal(build_folder):
    def start(*words, redirect=""):
        command = f"exec {shlex.join(map(str, [build_folder / 'samovar', 'chat', *words]))} {redirect}"
        return pexpect.spawn("/bin/sh", ["-c", command], encoding="utf-8", timeout=120, env={"TERM": "xterm"})

    return start


def test_chat_remembers_until_it_is_cleared(samovar, smollm2):
    lines = "My name is Olga.\nWhat is my name?\n/clear\nWhat is the capital \\\nof France?\n/exit\nAnd of Italy?\n"
    replies = samovar("chat", "-m", smollm2, "--temp", 0, "-n", 12, stdin=lines).stdout.splitlines()
    assert len(replies) == 3
    assert "Olga" in replies[1]
    assert "Paris" in replies[2]


def test_chat_in_a_terminal(in_terminal, smollm2):
    chat = in_terminal("-m", smollm2, "--temp", 0, "--ignore-eos")

    def turn(keys, expected):
        chat.expect("\x1b\\[\\?2004h.*> ")
        chat.send(keys)
        chat.expect(expected)
        chat.sendintr()
        chat.expect(r"(\d+) prompt tokens \((\d+) cached\)")
        return map(int, chat.match.groups())

    first, _ = turn("What is the capital of Spaxx\x7f\x7fin?\r", "Madrid")
    second, cached = turn("\x1b[A\x17Italy?\r", "Rome")
    assert first < cached < second, "the stopped reply is part of the conversation"
    turn("/cl\x15\x1b[200~Café:\rWhat is the capital\rof Japan?\x1b[201~\r", "Tokyo")
    chat.expect("> ")
    chat.sendintr()
    chat.expect("leaves the chat.*> ")
    chat.sendeof()
    chat.expect(pexpect.EOF)
    chat.close()
    assert chat.exitstatus == 0


def test_a_full_conversation_fails_or_drops_its_oldest_turns(samovar, tiny):
    words = ["chat", "-m", tiny, "-c", 100, "-n", 5, *FORCED]
    result = samovar(*words, stdin="hello\n" * 6, check=False)
    assert result.returncode == 1
    assert "/clear" in result.stderr
    assert samovar(*words, "--context-shift", stdin="hello\n" * 6).stdout == "ththththth\n" * 6


def test_a_shifting_chat_leaves_room_for_the_reply(samovar, tiny):
    result = samovar("chat", "-m", tiny, "-c", 200, "-n", 40, *FORCED, "--context-shift", stdin="hello\n" * 12)
    assert "oldest turns were dropped" in result.stderr
    assert "oldest tokens were dropped" not in result.stderr


@pytest.mark.parametrize(("keep", "dropped"), [([], 64), (["--keep", -1], 64), (["--keep", 0], 128)])
def test_a_reply_that_outgrows_the_context_keeps_the_system_prompt(keep, dropped, samovar, tiny):
    words = ["-c", 256, "-n", 200, "-sys", "a" * 100, "--context-shift", *keep, *FORCED]
    result = samovar("chat", "-m", tiny, *words, stdin="b" * 60)
    assert int(re.search(r"(\d+) of its oldest tokens", result.stderr)[1]) == dropped


def test_commands_never_reach_the_model(samovar, tiny):
    result = samovar("chat", "-m", tiny, "-n", 1, *FORCED, stdin="/claer\n/etc/hosts is what?\n /exit \nhello\n")
    assert result.stdout == "th\n"
    assert "/claer is no command" in result.stderr


def test_editing_and_pasting_give_the_text_that_was_meant(in_terminal, tiny):
    chat = in_terminal("-m", tiny, "-n", 1, *FORCED)

    def counts(keys):
        chat.expect("> ")
        chat.send("/clear\r" + keys + "\r")
        chat.expect(r"(\d+) prompt tokens \((\d+) cached\)")
        return tuple(map(int, chat.match.groups()))

    size, _ = counts("a b\\\rc d")
    assert counts("\x1b[200~a b\r\nc d\x1b[201~") == (size, size - 1)
    assert counts("xb\x1b[1;5D\x1b[3~a \x1b[4~\\\rc d") == (size, size - 1)
    chat.close()


def test_a_paste_during_a_reply_waits_and_stays_whole(in_terminal, smollm2):
    chat = in_terminal("-m", smollm2, "--temp", 0, "-n", 60, "--ignore-eos", "-p", "What is the capital of Spain?")
    chat.expect("Madrid")
    assert "\x1b[?2004l" not in chat.before, "the terminal still marks pastes"
    chat.send("\x1b[200~What is the capital\rof Japan?\x1b[201~\r/exit\r")
    chat.expect("prompt tokens")
    assert "Japan" not in chat.before
    chat.expect(pexpect.EOF)
    assert chat.before.count("prompt tokens") == 1
    assert "Tokyo" in chat.before


def test_a_chat_whose_replies_go_to_a_file_is_still_edited_on_the_terminal(in_terminal, tiny, tmp_path):
    chat = in_terminal("-m", tiny, "-n", 2, *FORCED, redirect=f"> {shlex.quote(str(tmp_path / 'replies'))}")
    chat.expect("> ")
    chat.sendintr()
    chat.expect("leaves the chat.*> ")
    chat.send("hello\r/exit\r")
    chat.expect(pexpect.EOF)
    assert (tmp_path / "replies").read_text() == "thth\n"
