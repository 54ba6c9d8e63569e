"""llama-server's command lines and variables."""

import pytest
from support.serving import HELLO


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


def test_status_routes_can_be_turned_off(serve_scripted):
    server = serve_scripted("--no-metrics", env={"LLAMA_ARG_ENDPOINT_SLOTS": "0"})
    for name in ("slots", "metrics"):
        assert f"--{name}" in server.ask(f"/{name}", status=404)["error"]["message"]


def test_a_request_overrides_the_defaults(serve_template, scripted):
    server = serve_template("Qwen-Qwen3-0.6B", "--ignore-eos", "--reasoning-effort", "none")
    assert server.chat(ignore_eos=False, **scripted.says("control"))["choices"][0]["finish_reason"] == "stop"
    assert "</think>" in server.prompt(HELLO)
    for fields in [{"reasoning": {"enabled": True}}, {"chat_template_kwargs": {"enable_thinking": True}}]:
        assert "</think>" not in server.prompt(HELLO, **fields)


@pytest.mark.parametrize("words", [["--api-key", "k", "SECRET"], ["--api_key=SECRET"], ["--api_key", "SECRET"]])
def test_a_mistyped_key_is_not_shown(samovar, words):
    result = samovar("serve", *words, check=False)
    assert result.returncode == 1 and "SECRET" not in result.stderr


def test_a_context_shift_goes_past_the_context(serve_scripted):
    server = serve_scripted("-c", 256, "--context-shift", "--keep", -1)
    assert server.chat(max_tokens=600)["usage"]["completion_tokens"] == 600


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--lora", "x"], {}, "has no '--lora'"),
        (["--no-jinja"], {}, "Jinja"),
        (["--api-key", ""], {}, "empty"),
        (["--api-key-file", "/no/such/file"], {}, "/no/such/file"),
        (["--ssl-key-file", "key"], {}, "--ssl-cert-file"),
        (["--top-p", "2"], {}, "top-p"),
        ([], {"LLAMA_ARG_ROPE_SCALE": "2"}, "LLAMA_ARG_ROPE_SCALE"),
        ([], {"LLAMA_ARG_CTX_SIZE": "many"}, "LLAMA_ARG_CTX_SIZE takes"),
    ],
)
def test_what_cannot_work_is_refused_in_one_line(samovar, scripted, flags, env, cause):
    result = samovar("serve", "-m", scripted.path, "--port", 0, *flags, env=env, check=False)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and cause in line


def test_a_port_in_use_is_refused(samovar, scripted, server):
    assert "--port" in samovar("serve", "-m", scripted.path, "--port", server.port, check=False).stderr
