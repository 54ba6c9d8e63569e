"""`samovar chat`, from a pipe and in a terminal."""

import re
import shlex
import subprocess
from pathlib import Path

import pexpect
import pytest
from support.scripted_model import write_scripted_model
from support.serving import PATIENCE, eventually

FORCED = ["-l", "256+inf"]  # the tiny model then says "th" over and over
COUNTS = r"(\d+) prompt tokens \((\d+) cached\)"


@pytest.fixture
def in_terminal(build_folder):
    def start(*words, redirect=""):
        command = f"exec {shlex.join(map(str, [build_folder / 'samovar', 'chat', *words]))} {redirect}"
        return pexpect.spawn("/bin/sh", ["-c", command], encoding="utf-8", timeout=PATIENCE, env={"TERM": "xterm"})

    return start


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    """Returns the flags of a model that repeats "x" forever, and extra flags that make each token 1,000 "y"s."""
    path = tmp_path_factory.mktemp("scripted") / "scripted.gguf"
    [token] = write_scripted_model(path, {"long": ["y" * 1000]})["long"]
    return ["-m", path, "-t", 1, "-c", 1 << 20, "--temp", 0], ["-l", f"{token}+inf"]


def is_asleep(pid):
    status = Path(f"/proc/{pid}/status")
    if status.exists():
        return "State:\tS" in status.read_text()
    return subprocess.check_output(["ps", "-o", "state=", "-p", str(pid)], text=True)[0] in "SI"


def interrupt_the_prompt(chat):
    """Sends Ctrl-C once the line editor is blocked reading. The prompt appears earlier, when Ctrl-C would be lost."""
    chat.expect("> ")
    eventually(lambda: is_asleep(chat.pid))
    chat.sendintr()
    chat.expect("leaves the chat.*> ")


def test_chat_remembers_until_it_is_cleared(samovar, smollm2):
    lines = "My name is Olga.\nWhat is my name?\n/clear\nWhat is the capital \\\nof France?\n/exit\nAnd of Italy?\n"
    replies = samovar("chat", "-m", smollm2, "--temp", 0, "-n", 12, stdin=lines).stdout.splitlines()
    assert len(replies) == 3
    assert "Olga" in replies[1]
    assert "Paris" in replies[2]


def test_chat_in_a_terminal(in_terminal, smollm2):
    chat = in_terminal("-m", smollm2, "--temp", 0, "-n", 12)

    def reply_to(keys):
        chat.expect("\x1b\\[\\?2004h.*> ")
        chat.send(keys)
        chat.expect(COUNTS)
        return chat.before

    assert "Madrid" in reply_to("What is the capital of Spaxx\x7f\x7fin?\r")
    assert "Rome" in reply_to("\x1b[A\x17Italy?\r")
    assert "Tokyo" in reply_to("/cl\x15\x1b[200~Café:\rWhat is the capital\rof Japan?\x1b[201~\r")
    interrupt_the_prompt(chat)
    chat.sendeof()
    chat.expect(pexpect.EOF)
    chat.close()
    assert chat.exitstatus == 0


def test_a_stopped_reply_is_part_of_the_conversation(in_terminal, scripted):
    endless, _ = scripted
    chat = in_terminal(*endless)

    def stopped_turn():
        chat.expect("> ")
        chat.send("Go\r")
        chat.expect("xxx")
        chat.sendintr()
        chat.expect(COUNTS)
        return map(int, chat.match.groups())

    first, _ = stopped_turn()
    second, cached = stopped_turn()
    assert first < cached < second
    chat.close()


def test_a_full_conversation_fails_or_drops_its_oldest_turns(samovar, tiny):
    words = ["chat", "-m", tiny, "-c", 100, "-n", 5, *FORCED]
    result = samovar(*words, stdin="hello\n" * 6, check=False)
    assert result.returncode == 1
    assert "/clear" in result.stderr
    assert samovar(*words, "--context-shift", stdin="hello\n" * 6).stdout == "ththththth\n" * 6


def test_a_shifting_chat_leaves_room_for_the_reply(samovar, tiny):
    result = samovar("chat", "-m", tiny, "-c", 200, "-n", 40, *FORCED, "--context-shift", stdin="hello\n" * 12)
    assert "oldest messages were dropped" in result.stderr
    assert "oldest tokens were dropped" not in result.stderr


def test_a_chat_drops_old_messages_even_if_replies_may_not_shift(samovar, tiny):
    words = ["-c", 200, "-n", -2, *FORCED, "--context-shift"]
    assert samovar("chat", "-m", tiny, *words, stdin="hello\n" * 3).stdout.count("\n") == 3


def test_a_closed_standard_input_is_an_empty_one(build_folder, tiny):
    command = shlex.join(map(str, [build_folder / "samovar", "chat", "-m", tiny, "-n", 1, *FORCED, "-p", "hello"]))
    assert subprocess.check_output(f"{command} <&-", shell=True, text=True, timeout=PATIENCE) == "th\n"


@pytest.mark.parametrize(("keep", "dropped"), [([], 64), (["--keep", -1], 64), (["--keep", 0], 128)])
def test_a_reply_that_outgrows_the_context_keeps_the_system_prompt(keep, dropped, samovar, tiny):
    words = ["-c", 256, "-n", 200, "-sys", "a" * 100, "--context-shift", *keep, *FORCED]
    result = samovar("chat", "-m", tiny, *words, stdin="b" * 60)
    assert int(re.search(r"(\d+) of its oldest tokens", result.stderr)[1]) == dropped


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_pipe_may_have_any_line_ends_and_be_utf16(encoding, line_end, build_folder, small_model):
    def chat(data):
        command = [build_folder / "samovar", "chat", "-m", small_model(), "-c", "512", "-n", "16", "--temp", "0"]
        return subprocess.run(command, input=data, capture_output=True, check=True, timeout=PATIENCE).stdout

    lines = "Größe \\\n😀\n\nTwo\nThree"
    assert chat(("\ufeff" + lines).replace("\n", line_end).encode(encoding)) == chat(lines.encode())


def test_commands_never_reach_the_model(samovar, tiny):
    result = samovar("chat", "-m", tiny, "-n", 1, *FORCED, stdin="/claer\n/etc/hosts is what?\n /exit \nhello\n")
    assert result.stdout == "th\n"
    assert "/claer is no command" in result.stderr


def test_editing_and_pasting_give_the_text_that_was_meant(in_terminal, tiny):
    chat = in_terminal("-m", tiny, "-n", 1, *FORCED)

    def counts(keys):
        chat.expect("> ")
        chat.send("/clear\r" + keys + "\r")
        chat.expect(COUNTS)
        return tuple(map(int, chat.match.groups()))

    size, _ = counts("a b\\\rc d")
    assert counts("\x1b[200~a b\r\nc d\x1b[201~") == (size, size - 1)
    assert counts("xb\x1b[1;5D\x1b[3~a \x1b[4~\\\rc d") == (size, size - 1)
    chat.close()


def test_a_paste_during_a_reply_waits_and_stays_whole(in_terminal, scripted):
    """The reply is longer than the terminal's buffer, so it cannot end until the test reads it."""
    model, wordy = scripted
    text = "What is the capital\nof Japan?"
    chat = in_terminal(*model, *wordy, "-n", 200, "-p", text)
    chat.expect("yyy")
    assert "\x1b[?2004l" not in chat.before, "the terminal still marks pastes"
    chat.send("/clear\r\x1b[200~" + text.replace("\n", "\r") + "\x1b[201~\r/exit\r")
    chat.expect(COUNTS)
    assert "Japan" not in chat.before
    size = int(chat.match[1])
    chat.expect(pexpect.EOF)
    assert re.findall(COUNTS, chat.before) == [(str(size), str(size - 1))]


def test_a_chat_whose_replies_go_to_a_file_is_still_edited_on_the_terminal(in_terminal, tiny, tmp_path):
    chat = in_terminal("-m", tiny, "-n", 2, *FORCED, redirect=f"> {shlex.quote(str(tmp_path / 'replies'))}")
    interrupt_the_prompt(chat)
    chat.send("hello\r/exit\r")
    chat.expect(pexpect.EOF)
    assert (tmp_path / "replies").read_text() == "thth\n"
