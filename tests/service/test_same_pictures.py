"""The terminal and the C library make of a picture what the server does."""

import json
from ctypes import Structure, byref, c_char_p, c_float, c_int64, c_size_t, c_void_p, cast, pointer, sizeof

import pytest
from support.c_api import LibraryModel, gathering
from support.pictures import file_of, in_base64, user_says
from support.serving import CHAT, Server
from support.vision_models import noisy_picture

A, B = (file_of(noisy_picture(*size)) for size in [(75, 44), (19, 30)])
GREEDY = {"temperature": 0, "max_tokens": 12}
FLAGS = ("-t", 1, "--temp", 0, "-n", 12)


class Picture(Structure):
    _fields_ = (("file", c_char_p), ("count", c_size_t), ("message", c_size_t), ("offset", c_size_t))


class Sampling(Structure):
    _fields_ = (("size", c_size_t), ("counts", c_int64 * 3), ("temperature", c_float), ("rest", c_float * 5))


@pytest.fixture(scope="module")
def folder(vision_folder):
    return vision_folder("qwen3vl")


@pytest.fixture(scope="module")
def server(build_folder, folder, tmp_path_factory):
    started = Server(build_folder / "samovar", ["-m", folder, "-t", 1], tmp_path_factory.mktemp("logs") / "log")
    yield started
    started.stop()


@pytest.fixture
def files(tmp_path):
    (tmp_path / "a.png").write_bytes(A)
    (tmp_path / "b c.png").write_bytes(B)
    return tmp_path / "a.png", tmp_path / "b c.png"


def answer(server, messages):
    return server.chat(messages, **GREEDY)["choices"][0]["message"]


def continuation(server, text, *pictures):
    prompt = {"prompt_string": text, "multimodal_data": list(map(in_base64, pictures))}
    return server.ask("/completion", {"prompt": prompt} | GREEDY)["content"]


def test_chat_takes_pictures_by_flag_and_by_command(samovar, server, folder, files):
    history = [user_says(A, "One?")]
    first = answer(server, history)
    second = answer(server, [*history, first, user_says(B, A, "Two?")])
    assert first != answer(server, [user_says(B, "One?")])
    typed = f"One?\n/image '{files[1]}'\n/image {files[0]}\nTwo?\n"
    shown = samovar("chat", "-m", folder, *FLAGS, "--image", files[0], stdin=typed).stdout
    assert shown.split() == f"{first['content']} {second['content']}".split()


def test_run_puts_pictures_at_their_markers_or_first(samovar, server, folder, files):
    def run(text):
        return samovar("run", "-m", folder, *FLAGS, "--image", files[0], "--image", files[1], "-p", text).stdout.split()

    assert run("a<__media__>b<__media__>c") == continuation(server, "a<__media__>b<__media__>c", A, B).split()
    assert run("Both") == continuation(server, "<__media__><__media__>Both", A, B).split()


def test_the_terminal_refuses_a_picture_in_one_line(samovar, folder, tiny, files):
    for words, cause in [
        (["run", "-m", tiny, "-p", "a", "--image", files[0]], "no vision tower"),
        (["run", "-m", folder, "-p", "<__media__><__media__>", "--image", files[0]], "one <__media__> for each"),
        (["chat", "-m", folder, "--image", folder / "config.json"], "config.json' cannot be used"),
        (["chat", "-m", folder, "--image", "missing.png"], "missing.png"),
        (["chat", "-m", folder, "--image", files[0], "--no-mmproj"], "Leave out --no-mmproj"),
    ]:
        result = samovar(*words, check=False)
        [line] = result.stderr.splitlines()
        assert result.returncode == 1 and cause in line


def test_info_counts_the_tower(samovar, folder):
    seeing, blind = (
        json.loads(samovar("info", "-m", folder, "--json", *more).stdout) for more in ([], ["--no-mmproj"])
    )
    assert (seeing["tower"]["kind"], seeing["tower"]["device"], blind["tower"]) == ("qwen3vl_merger", "CPU", None)
    assert seeing["weights_bytes"] > blind["weights_bytes"]
    assert "Pictures  a tower of the kind qwen3vl_merger" in samovar("info", "-m", folder).stdout


def reply_of(model, function, *arguments, pictures):
    """The greedy text of samovar_chat or samovar_complete, or the error. A picture is (file, message, offset)."""
    texts, sampling = [], Sampling(sizeof(Sampling))
    model.call("get_sampling", byref(sampling))
    sampling.temperature = 0
    on_text = gathering(texts)
    given = (Picture * len(pictures))(*(Picture(file, len(file), *place) for file, *place in pictures))
    callback, chosen, listed = (cast(each, c_void_p).value for each in (on_text, pointer(sampling), given))
    options = (c_size_t * 11)(88, callback, 0, 0, GREEDY["max_tokens"], chosen, 0, 0, 0, listed, len(pictures))
    status = getattr(model.library, f"samovar_{function}")(model.model, *arguments, options, None)
    return "".join(texts) if status == 0 else model.last_error


def test_the_library_takes_pictures_in_structs_and_in_json(build_folder, server, folder):
    messages = [{"role": "system", "content": "Look."}, user_says(A, "é or ", B)]
    expected = answer(server, messages)
    structs = ((c_char_p * 4)(b"system", b"Look.", b"user", "é or ".encode()), c_size_t(2))
    with LibraryModel(build_folder, folder) as model:
        info = (c_size_t * 5)(40)
        model.call("get_info", info)
        assert info[4] == 1
        [response] = model.request(CHAT, {"messages": messages} | GREEDY)
        assert response["choices"][0]["message"] == expected
        assert reply_of(model, "chat", *structs, pictures=[(A, 1, 0), (B, 1, 6)]) == expected["content"]
        assert reply_of(model, "complete", b"ab", pictures=[(B, 0, 1)]) == continuation(server, "a<__media__>b", B)
        for pictures, cause in [
            ([(A, 2, 0)], "'pictures[0].message'"),
            ([(A, 1, 1)], "'pictures[0].offset'"),
            ([(A, 1, 7)], "'pictures[0].offset'"),
            ([(A, 1, 0), (B, 0, 0)], "in order"),
            ([(A, 0, 0), (B[:99], 1, 0)], "'pictures[1]' cannot be used"),
        ]:
            assert cause in reply_of(model, "chat", *structs, pictures=pictures)
