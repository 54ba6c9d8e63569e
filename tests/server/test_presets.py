"""llama-server's preset files: the precedence of settings, the ways that editors save them, and mistakes in them."""

import shutil

import pytest
from support.serving import eventually

PRESETS = """version = 1

; For every model
[*]
c = 1024
temp = 0.25
top-k = 7
no-pre-encode = true

[a]
ctx-size = 512
c = 640;the later line counts
LLAMA_ARG_N_PARALLEL = 3   # by its variable
pre-encode = on
alias = first, primo
jinja = true

[writer]
model = {folder}/b.gguf
temp = 0.5
top-p = 0.5
chat-template-kwargs = {{"sign": "#;"}}
tags = prose
load-on-startup = true
"""


@pytest.fixture
def folder(small_model, tmp_path):
    (tmp_path / "my models").mkdir()
    for name in "ab":
        shutil.copy(small_model(), tmp_path / "my models" / f"{name}.gguf")
    return tmp_path / "my models"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "models.ini"


@pytest.fixture
def serve_presets(serve, folder, file):
    def start(text, *words, encoding="utf-8", env=None):
        file.write_bytes(text.format(folder=folder).encode(encoding))
        return serve("--models-preset", file, "-t", 1, *words, env=env)

    return start


def listed(server, key, query=""):
    return {model["id"]: model[key] for model in server.ask("/v1/models" + query)["data"]}


def test_the_command_line_goes_first_then_the_section_then_all_then_the_environment(serve_presets, folder):
    env = {"LLAMA_ARG_TOP_K": "9", "LLAMA_ARG_N_PARALLEL": "5"}
    server = serve_presets(PRESETS, "--models-dir", folder, "--top-p", 0.75, env=env)
    assert [status["value"] for status in listed(server, "status").values()] == ["unloaded", "unloaded", "loaded"]
    assert listed(server, "tags")["writer"] == ["prose"]

    def settings(name):
        props = server.ask(f"/props?model={name}")
        defaults = props["default_generation_settings"]
        sampling = [defaults["params"][key] for key in ("temperature", "top_k", "top_p")]
        return [defaults["n_ctx"], props["total_slots"], props["pre_encode"], *sampling]

    assert settings("primo") == [640, 3, True, 0.25, 7, 0.75]
    assert settings("b") == [1024, 5, False, 0.25, 7, 0.75]
    assert settings("writer") == [1024, 5, False, 0.5, 7, 0.75]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PRESETS.replace("\n", "\r\n"), "utf-8-sig"),
        (PRESETS.replace("\n", "\r\n"), "utf-16"),
        (PRESETS.replace("\n", "\r").rstrip(), "utf-8"),
        (PRESETS.replace("\n", " \n\t").replace(" = ", "="), "utf-8"),
        (PRESETS.replace("{folder}/b.gguf", '"{folder}/b.gguf"').replace("\nc = ", "\n--ctx-size = "), "utf-8"),
        (PRESETS.replace(" ", "\N{NO-BREAK SPACE}"), "utf-8"),
    ],
    ids=["Notepad", "PowerShell", "CR", "indented", "from a shell", "from a web page"],
)
def test_a_file_reads_the_same_however_it_was_saved(serve_presets, folder, text, encoding):
    server = serve_presets(text, "--models-dir", folder, encoding=encoding)
    assert listed(server, "max_model_len") == {"a.gguf": 640, "b.gguf": 1024, "writer": 1024}


def test_one_file_may_chat_in_one_section_and_embed_in_another(serve_presets):
    server = serve_presets("[chat]\nm = {folder}/a.gguf\n[embed]\nm = {folder}/a.gguf\nembeddings = 1\n", "-c", 512)
    assert server.chat()["model"] == "chat" and server.ask("/v1/embeddings", {"input": "a"})["model"] == "embed"


def test_a_section_that_cannot_be_served_is_left_out_and_tells_who_asks(serve_presets, file):
    text = "[a]\nm = {folder}/a.gguf\napi-key = sk-secret\n[gone]\nm = {folder}/c.gguf\n[typo]\nc = 512\n"
    server = serve_presets(text + "[tuned]\nm = {folder}/a.gguf\nlora = x.gguf\n", "--default-model", "a", "-c", 512)
    assert list(listed(server, "status")) == ["a"]
    assert f"{file}, line 3: api-key is for the whole server" in server.log and "sk-secret" not in server.log
    assert f"{file}, line 4: gone is not served" in server.log
    for name, cause in [("gone", "does not exist"), ("typo", "No model has that name"), ("tuned", "lora")]:
        assert cause in server.chat(model=name, status=404)["error"]["message"]


def test_a_flag_that_cannot_be_followed_costs_only_its_own_model(serve_presets):
    causes = {
        "mmproj = x.gguf": "x.gguf",
        "LLAMA_ARG_MMPROJ_URL = x": "give --mmproj its path",
        "skip-chat-parsing = true": "--reasoning-format none",
        "device = Vulkan9": "no device",
        "chat-template-file = gone.jinja": "gone.jinja",
        "grammar-file = gone.gbnf": "gone.gbnf",
        "adaptive-target = 0.5": "adaptive-p",
    }
    text = "".join(f"[m{number}]\nm = {{folder}}/a.gguf\n{line}\n" for number, line in enumerate(causes))
    server = serve_presets(text + "[a]\nm = {folder}/a.gguf\nno-mmproj = true\nmmproj = off\n", "-c", 512)
    assert list(listed(server, "status")) == ["a"]
    for number, cause in enumerate(causes.values()):
        assert f"m{number} is not served" in server.log
        assert cause in server.chat(model=f"m{number}", status=404)["error"]["message"]


def test_of_two_flags_for_one_thing_the_stronger_source_wins(serve_presets, folder):
    (folder / "own.jinja").write_text("own {{ messages[-1].content }}")
    for_all = '[*]\nc = 512\nchat-template = chatml\ngrammar = root ::= "all"\nsampling-seq = k\n'
    own = '[a]\nchat-template-file = {folder}/own.jinja\njson-schema = {{"const": 7}}\nsamplers = min_p\n'
    words = ["-m", folder / "a.gguf", "-m", folder / "b.gguf"]

    def settings(server, name):
        props = server.ask(f"/props?model={name}")
        reply = server.ask("/completion", {"model": name, "prompt": "a", "n_predict": 16, "temperature": 0})
        is_own = props["chat_template"].startswith("own")
        return is_own, reply["content"].strip(), props["default_generation_settings"]["params"]["samplers"]

    server = serve_presets(for_all + own, *words, env={"LLAMA_ARG_SAMPLERS": "top_p"})
    assert settings(server, "a") == (True, "7", ["min_p"])
    assert settings(server, "b") == (False, "all", ["top_k"])
    words += ["--chat-template", "chatml", "--grammar", 'root ::= "line"', "--sampling-seq", "t"]
    assert settings(serve_presets(own, "-c", 512, *words), "a") == (False, "line", ["temperature"])


def test_semicolons_part_samplers_and_a_comment_that_may_cut_a_value_is_named(serve_presets, file):
    lists = ["top_k;top_p;temperature", "top_k; top_p ; temperature ; no more", '"top_k;top_p;temperature" # quoted']
    text = "".join(f"[m{n}]\nm = {{folder}}/a.gguf\nsamplers = {value}\n" for n, value in enumerate(lists))
    server = serve_presets(text + "tags = c#\n", "-c", 512)
    for name in ("m0", "m1", "m2"):
        params = server.ask(f"/props?model={name}")["default_generation_settings"]["params"]
        assert params["samplers"] == ["top_k", "top_p", "temperature"]
    assert server.log.count("begins a comment") == 1 and f"{file}, line 10: # begins a comment" in server.log


def test_a_mistake_is_refused_with_its_line(samovar, folder, file):
    for text, line, cause in [
        ("[a]\nctx-sise = 5\n", 2, "'ctx-sise' is no flag"),
        ("[a]\n\nc = 4k\n", 3, "c takes"),
        ("[*]\nc = 4k\n", 2, "c takes"),
        ("[a]\njinja = maybe\n", 2, "jinja takes"),
        ("[a]\nload-on-startup = soon\n", 2, "load-on-startup takes"),
        ("[a]\njinja\n", 2, "'key = value'"),
        ("[a]\nc: 512\n", 2, "'key = value'"),
        ("[a\n", 1, "heading"),
        ("[]\n", 1, "heading"),
        ("[a] c = 5\n", 1, "heading"),
        ("[*]\nmodel = x\n", 2, "for one model"),
        ("[a]\nmodel = x\nhf = o/r\n", 1, "Keep one"),
        ("[c]\nmodel = x\nload-on-startup = 1\n", 1, "c cannot be served"),
        (f"[*]\nload-on-startup = 1\n[a]\not = {'a' * 5000}=CPU\n", 4, "a.gguf cannot be served"),
    ]:
        file.write_text(text)
        result = samovar("serve", "--port", 0, "-c", 512, "--models-dir", folder, "--models-preset", file, check=False)
        assert result.returncode == 1 and f"{file}, line {line}: " in result.stderr and cause in result.stderr, text


def test_a_reload_unloads_only_what_has_changed_or_gone(serve_presets, folder, file):
    def sections(**contexts):
        return "".join(f"[{name}]\nm = {folder}/a.gguf\nc = {context}\n" for name, context in contexts.items())

    server = serve_presets("[*]\nload-on-startup = true\n" + sections(kept=512, changed=512, gone=512))
    file.write_text(sections(kept=512, changed=640, new=704))
    assert listed(server, "max_model_len", "?reload=1") == {"kept": 512, "changed": 640, "new": 704}
    eventually(lambda: server.log.count("Unloading") == 2)
    assert [status["value"] for status in listed(server, "status").values()] == ["loaded", "unloaded", "unloaded"]
    assert server.ask("/props?model=changed")["default_generation_settings"]["n_ctx"] == 640
    server.chat(model="gone", status=404)

    file.write_text("[kept]\nc = many\n")
    assert "line 2" in server.ask("/v1/models?reload=1", status=400)["error"]["message"]
    assert server.chat(model="new")["model"] == "new"
