"""`samovar serve` accepts llama-server's flags and environment variables."""

import json
import re
import shutil

import pytest
from support.serving import HELLO, eventually


def test_a_usual_command_line_works_with_one_line_for_what_does_nothing(serve_scripted):
    flags = (
        "--host localhost -c 999 -np 3 -b 2048 -ub 512 -fa on -ngl 99 --jinja --alias mine --no-mmap -n 2 --temp 0 -fa"
    )
    server = serve_scripted(*flags.split(), "--reasoning-format", "deepseek")
    properties = server.ask("/props")
    assert (properties["total_slots"], properties["default_generation_settings"]["n_ctx"]) == (3, 999)
    reply = server.chat(max_tokens=None, temperature=None)
    assert (reply["model"], reply["choices"][0]["message"]["content"]) == ("mine", "xx")
    [line] = [line for line in server.log.splitlines() if "no effect" in line]
    assert line.endswith(": --jinja --no-mmap -b -fa -ub.")
    assert f"curl {server.url}/v1/chat/completions" in server.log


def test_variables_stand_in_for_flags_that_are_not_given(serve, scripted):
    variables = {"MODEL": str(scripted.path), "CTX_SIZE": "640", "N_PARALLEL": "2", "ALIAS": "lost", "JINJA": "true"}
    variables |= {"N_GPU_LAYERS": "99", "CACHE_PROMPT": "0", "THREADS": ""}
    env = {f"LLAMA_ARG_{name}": value for name, value in variables.items()} | {"LLAMA_API_KEY": "k"}
    server = serve("--alias", "kept", env=env)
    server.ask("/props", status=401)
    properties = server.ask("/props", headers={"x-api-key": "k"})
    assert (properties["total_slots"], properties["model_alias"]) == (2, "kept")
    assert [server.chat(headers={"x-api-key": "k"})["timings"]["cache_n"] for _ in range(2)] == [0, 0]


def test_a_variable_yields_to_another_flag_for_the_same_thing(serve, tiny, tmp_path):
    (tmp_path / "own.jinja").write_text("own {{ messages[-1].content }}")
    variables = {"CHAT_TEMPLATE": "chatml", "HF_REPO": "no/such", "HF_FILE": "x.gguf", "ROPE_FREQ_SCALE": "0.5"}
    variables |= {"SPEC_DRAFT_HF_REPO": "no/such", "N_CPU_MOE": "never read"}
    flags = ["--chat-template-file", tmp_path / "own.jinja", "--rope-scaling", "yarn", "--rope-scale", 4, "-cmoe"]
    env = {f"LLAMA_ARG_{name}": value for name, value in variables.items()}
    properties = serve("-m", tiny, "-md", tiny, "-t", 1, "--offline", *flags, env=env).ask("/props")
    assert "role" not in properties and properties["chat_template"].startswith("own")
    assert properties["default_generation_settings"]["n_ctx"] == 4 * 512


@pytest.mark.parametrize("value", [0, -1])
def test_limits_may_be_lifted_as_in_llama_server(serve, tiny, value):
    server = serve("-m", tiny, "-t", 1, "--timeout", value, "--fit-ctx", value)
    assert server.ask("/props")["default_generation_settings"]["n_ctx"] == 512


def test_status_routes_can_be_turned_off(serve_scripted):
    server = serve_scripted("--no-metrics", env={"LLAMA_ARG_ENDPOINT_SLOTS": "0"})
    for name in ("slots", "metrics"):
        assert f"--{name}" in server.ask(f"/{name}", status=501)["error"]["message"]


def test_a_request_overrides_the_defaults(serve_template, scripted):
    server = serve_template("Qwen-Qwen3-0.6B", "--ignore-eos", "--reasoning-effort", "none")
    assert server.chat(ignore_eos=False, **scripted.says("control"))["choices"][0]["finish_reason"] == "stop"
    assert "</think>" in server.prompt(HELLO)
    for fields in [{"reasoning": {"enabled": True}}, {"chat_template_kwargs": {"enable_thinking": True}}]:
        assert "</think>" not in server.prompt(HELLO, **fields)


@pytest.mark.parametrize(
    "words", [["--api-key", "k", "SECRET"], ["--apikey=SECRET"], ["--apikey", "SECRET"], ["-hft", "k", "SECRET"]]
)
def test_a_mistyped_key_is_not_shown(samovar, words):
    result = samovar("serve", *words, check=False)
    assert result.returncode == 1 and "SECRET" not in result.stderr


def test_flags_that_need_another_or_a_gpu_are_reported(serve_scripted):
    flags = "--keep 8 -ts 1,0 -dev ROCm0 -ngld 9 --no-jinja --lazy-mode on --fit -md eagle3-head.gguf"
    log = serve_scripted(*flags.split()).log
    assert "no effect here: --keep --no-jinja -fit -lzm." in log and "-ngld and -devd have no effect" in log
    assert all(words in log for words in ("There is no GPU", "in place of ROCm0", "as Jinja", "kind eagle3"))


def test_sampler_flags_shape_the_reply_with_and_without_drafts(serve_small):
    def reply(*flags):
        server = serve_small("-s", 1, "--temp", 1.5, "--ignore-eos", *flags)
        return server.chat(temperature=None, max_tokens=60)["choices"][0]["message"]["content"]

    greedy = reply("--temp", -1)
    assert reply("--top-k", 1) == reply("--top-nsigma", 1e-6) == greedy
    assert reply("--top-k", 1, "--samplers", "min_p;temp") == reply("--sampling-seq", "mt") != greedy
    assert reply("--mirostat", 2) == reply("--mirostat", 2, "--no-lookup") != reply()


def test_flags_give_requests_a_format_a_stop_text_and_control_tokens(serve_scripted, scripted):
    def text(server, **fields):
        return server.chat(**{"max_tokens": 99} | fields)["choices"][0]["message"]["content"]

    server = serve_scripted("-r", "STOP", "--special")
    assert text(server, **scripted.says("greeting")) == "Hello, world. "
    assert "a<|hidden|>b" in text(server, **scripted.says("control"))
    assert text(serve_scripted("--grammar", 'root ::= "yes"')) == "yes"
    assert json.loads(text(serve_scripted("-j", '{"const": "no"}'))) == "no"


def test_the_log_can_go_to_a_file_with_times(serve_scripted, tmp_path):
    server = serve_scripted("--log-file", tmp_path / "log", "--log-timestamps", "-lv", 4)
    eventually(lambda: (tmp_path / "log").read_text() == server.log)
    assert re.search(r"^\d{4}-\d\d-\d\d [\d:.]+ debug: ", server.log, re.M)


def test_cors_flags_shape_the_answer_to_a_preflight(serve_scripted):
    flags = "--cors-origins * --cors-methods GET --cors-headers X-One --cors-credentials"
    with serve_scripted(*flags.split()).open("/props", None, {"Origin": "https://example.org"}, "OPTIONS") as response:
        allowed = [response.headers[f"Access-Control-Allow-{name}"] for name in ("Methods", "Headers", "Credentials")]
    assert allowed == ["GET", "X-One", "true"]


def test_downloaded_models_are_named_by_a_shorthand_or_a_file(serve, scripted, tmp_path):
    for name in ("7B", "0.5B"):
        folder = tmp_path / f".lmstudio/models/ggml-org/Qwen2.5-Coder-{name}-Q8_0-GGUF"
        folder.mkdir(parents=True)
        shutil.copy(scripted.path, folder / "coder-q8_0.gguf")
    env = {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hub")}
    server = serve("--fim-qwen-7b-spec", "--offline", env=env)
    assert server.port != 8012 and server.chat()["model"] == "ggml-org/Qwen2.5-Coder-7B-Q8_0-GGUF"
    server = serve("-hff", "coder-q8_0.gguf", "-hfr", "ggml-org/Qwen2.5-Coder-7B-Q8_0-GGUF", "--offline", env=env)
    assert server.chat()["model"].endswith(":coder-q8_0.gguf")


def test_a_context_shift_goes_past_the_context(serve_scripted):
    server = serve_scripted("-c", 256, "--context-shift", "--keep", -1)
    assert server.chat(max_tokens=600)["usage"]["completion_tokens"] == 600


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--lora", "x"], {}, "has no '--lora'"),
        (["--chat-template", "llama9"], {}, "llama3"),
        (["--samplers", "top_k;top_z"], {}, "top_z"),
        (["--rope-scale", "0"], {}, "--rope-scale takes"),
        (["--fit-target", "1024,much"], {}, "-fitt takes"),
        (["--grammar", "root ::= missing"], {}, "missing"),
        ([], {"LLAMA_ARG_ESCAPE": "0"}, "backslash"),
        (["--log-file", "/"], {}, "log file"),
        (["--api-key", ""], {}, "empty"),
        (["--api-key-file", "/no/such/file"], {}, "/no/such/file"),
        (["--ssl-key-file", "key"], {}, "--ssl-cert-file"),
        (["--top-p", "2"], {}, "top-p"),
        ([], {"LLAMA_ARG_MMPROJ_URL": "a"}, "give --mmproj its path"),
        (["--image-min-tokens", "9", "--image-max-tokens", "8"], {}, "--image-min-tokens is 9"),
        ([], {"LLAMA_ARG_COLOUR": "a"}, "LLAMA_ARG_COLOUR"),
        ([], {"LLAMA_ARG_CTX_SIZE": "many"}, "LLAMA_ARG_CTX_SIZE takes"),
    ],
)
def test_what_cannot_work_is_refused_in_one_line(samovar, scripted, flags, env, cause):
    result = samovar("serve", "-m", scripted.path, "--port", 0, *flags, env=env, check=False)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and cause in line


def test_a_port_in_use_is_refused(samovar, scripted, server):
    assert "--port" in samovar("serve", "-m", scripted.path, "--port", server.port, check=False).stderr
