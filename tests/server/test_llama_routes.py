"""llama-server's own routes, on the scripted model: each prompt byte is one token, and the reply repeats "x"."""

import random
import re
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.scripted_model import BOS, Control, write_scripted_model
from support.serving import events_of, eventually, words

CONTEXT = 512
ENDLESS = {"prompt": "abc", "temperature": 0, "stream": True}
FILLED = re.compile(r"(.*)<\|fim_prefix\|>(.*)<\|fim_suffix\|>(.*)<\|fim_middle\|>", re.S)


@pytest.fixture(scope="module")
def narrow(serve_for_module, scripted):
    return serve_for_module("-m", scripted.path, "-t", 1, "-c", CONTEXT)


def infill(server, prefix="", suffix="", files=(), **fields):
    """Returns the reply, and its prompt's three parts: the extra context, the prefix and the suffix."""
    extra = [{"filename": f"{number}.py", "text": text} for number, text in enumerate(files)]
    body = {"input_prefix": prefix, "input_suffix": suffix, "input_extra": extra, "n_predict": 20, "temperature": 0}
    reply = server.ask("/infill", body | fields)
    return reply, *FILLED.fullmatch(reply["prompt"]).groups()


def metrics_of(server, query=""):
    with server.open("/metrics" + query) as response:
        return [
            sample for family in text_string_to_metric_families(response.read().decode()) for sample in family.samples
        ]


def test_an_infill_keeps_what_is_nearest_to_the_cursor_and_room_for_its_reply(narrow):
    choose = random.Random(1)
    for _ in range(40):
        prefix, suffix, *files = (words(choose.choice([1, 40, 230, 900]), choose.random()) for _ in range(5))
        count = choose.choice([0, 1, 20, 200])
        reply, seen_files, seen_prefix, seen_suffix = infill(narrow, prefix, suffix, files, n_predict=count)
        all_files = "".join(text + "\n" for text in files)
        assert all_files.endswith(seen_files) and prefix.endswith(seen_prefix) and suffix.startswith(seen_suffix)
        assert seen_prefix and seen_suffix and reply["content"] == "x" * count

        room = CONTEXT - count - 3
        assert reply["truncated"] == (len(all_files + prefix + suffix) > room)
        assert len(seen_files + seen_prefix + seen_suffix) >= min(
            len(all_files + prefix + suffix), room - CONTEXT // 32
        )
        if len(prefix + suffix) <= room:
            assert (seen_prefix, seen_suffix) == (prefix, suffix)
        else:
            assert not seen_files


def test_a_long_prefix_gets_three_times_the_room_of_a_long_suffix(narrow):
    _, _, prefix, suffix = infill(narrow, "p" * 5000, "s" * 5000, n_predict=109)
    assert len(suffix) == 100 and 300 - CONTEXT // 32 < len(prefix) <= 300


@pytest.mark.parametrize("count", [-1, 100_000])
def test_a_reply_without_a_real_limit_leaves_an_infill_half_of_the_context(narrow, count):
    reply, *_ = infill(narrow, "p" * 5000, n_predict=count)
    assert CONTEXT // 2 - CONTEXT // 32 < reply["tokens_evaluated"] <= CONTEXT // 2


def test_an_infill_is_cut_between_characters(narrow):
    for shift in range(4):
        _, _, prefix, suffix = infill(narrow, "😀" * 500 + "a" * shift, "a" * shift + "😀" * 500)
        assert set(prefix + suffix) <= set("😀a")


def test_a_cut_infill_stays_cached_while_the_user_types(narrow):
    for prefix, files in ((words(2000, 1), []), (words(50, 2), [words(2000, 3)])):
        replies = [infill(narrow, prefix + "t" * typed, "end", files)[0] for typed in range(16)]
        assert sum(reply["timings"]["prompt_n"] > 8 for reply in replies[1:]) <= 1


def test_a_cut_file_keeps_its_name(serve, tmp_path):
    write_scripted_model(tmp_path / "coder.gguf", {"markers": [Control("<|repo_name|>"), Control("<|file_sep|>")]})
    server = serve("-m", tmp_path / "coder.gguf", "-t", 1, "-c", CONTEXT)
    _, before, *_ = infill(server, "a", "b", ["o" * 300, "p" * 900, "newest"])
    sep = re.escape("<|file_sep|>")
    assert re.fullmatch(rf"<\|repo_name\|>project\n{sep}1.py\np+\n{sep}2.py\nnewest\n{sep}file\n", before)


def test_a_prompt_that_was_cut_on_request_is_shown_as_the_model_saw_it(narrow):
    replies = narrow.ask("/completion", {"prompt": ["abcdef", "gh"], "truncate_prompt_tokens": 3, "n_predict": 1})
    assert [(reply["prompt"], reply["truncated"]) for reply in replies] == [("def", True), ("gh", False)]


def test_a_completion_with_a_suffix_is_cut_on_request(narrow):
    body = {"prompt": "p" * 999, "suffix": "s" * 999, "truncate_prompt_tokens": 100, "max_tokens": 1}
    assert 95 < narrow.ask("/v1/completions", body)["usage"]["prompt_tokens"] <= 100


def test_a_model_can_be_given_the_suffix_first(serve_scripted):
    reply = serve_scripted("--spm-infill").ask("/infill", {"input_prefix": "a", "input_suffix": "b", "n_predict": 0})
    assert reply["prompt"] == "<|fim_suffix|>b<|fim_prefix|>a<|fim_middle|>"


def test_progress_begins_with_what_the_cache_had(narrow):
    narrow.ask("/completion", {"prompt": words(100, 4), "n_predict": 0})
    body = {"prompt": words(100, 4) + "!" * 50, "n_predict": 3, "return_progress": True, "timings_per_token": True}
    events = narrow.stream("/completion", body | {"temperature": 0})
    progress = [event["prompt_progress"] for event in events if "prompt_progress" in event]
    assert (progress[0]["processed"], progress[-1]["processed"]) == (100, 150)
    assert {each["cache"] for each in progress} == {100}
    assert [event["timings"]["predicted_n"] for event in events if event["tokens"]] == [1, 2, 3]


def test_a_streamed_infill_says_that_it_was_cut(narrow):
    assert narrow.stream("/infill", {"input_prefix": "p" * 999, "input_suffix": "", "n_predict": 1})[-1]["truncated"]


def test_no_other_route_cuts_a_prompt(narrow):
    for path, body in (
        ("/v1/completions", {"prompt": "a", "suffix": "s" * 999}),
        ("/completion", {"prompt": "p" * 999}),
    ):
        assert narrow.ask(path, body, status=400)["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize("size", [1, CONTEXT - 70, CONTEXT - 1])
def test_a_prompt_and_its_reply_together_stay_within_the_context(narrow, size):
    reply = narrow.ask("/v1/completions", {"prompt": "a" * size, "temperature": 0})
    assert (reply["usage"]["total_tokens"], reply["choices"][0]["text"]) == (CONTEXT, "x" * (CONTEXT - size))
    reply = narrow.ask("/completion", {"prompt": "a" * size, "temperature": 0})
    assert (reply["truncated"], reply["stop_type"]) == (True, "limit")


def test_a_reply_is_truncated_once_the_context_has_shifted(serve_scripted):
    server = serve_scripted("-c", CONTEXT, "--context-shift")
    for count, is_truncated in ((12, False), (20, True)):
        reply = server.ask("/completion", {"prompt": "a" * (CONTEXT - 12), "n_predict": count, "temperature": 0})
        assert (reply["tokens_predicted"], reply["truncated"]) == (count, is_truncated)


def test_a_reply_repeats_its_settings(narrow):
    asked = {"n_predict": 2, "n_probs": 3, "top_k": 7, "min_p": 0.3, "stop": ["z"], "grammar": 'root ::= "x"+'}
    settings = narrow.ask("/completion", asked | {"prompt": "a", "logit_bias": [[97, 1.5]]})["generation_settings"]
    assert {name: settings[name] for name in asked} == asked
    assert (settings["logit_bias"], settings["ignore_eos"]) == ([{"token": 97, "bias": 1.5}], False)
    settings = narrow.ask("/completion", {"prompt": "a", "n_predict": 1, "ignore_eos": True})["generation_settings"]
    assert settings["ignore_eos"] and {entry["bias"] for entry in settings["logit_bias"]} == {None}


def test_texts_and_token_ids_are_tokenized_together(narrow):
    assert narrow.ask("/tokenize", {"content": ["a", BOS, "<s>b"]}) == {"tokens": [97, BOS, BOS, 98]}
    assert "content" in narrow.ask("/tokenize", {"content": ["a", 10**6]}, status=400)["error"]["message"]


def test_a_route_that_is_off_answers_501_and_props_says_which(serve_scripted):
    server = serve_scripted("--no-slots", "--no-metrics")
    for path, body in (("/slots", None), ("/cache", None), ("/metrics", None), ("/props", {}), ("/slots/0", {})):
        assert server.ask(path, body, status=501)["error"]["type"] == "not_supported_error"
    assert not any(server.ask("/props")[f"endpoint_{name}"] for name in ("slots", "metrics", "props"))


def test_there_are_no_adapters(narrow):
    assert narrow.ask("/lora-adapters") == [] and narrow.ask("/lora-adapters", []) == {"success": True}
    assert "LoRA" in narrow.ask("/lora-adapters", [{"id": 0, "scale": 1}], status=400)["error"]["message"]


def test_metrics_add_up_to_the_timings_of_the_replies(serve_scripted):
    server = serve_scripted()
    body = {"prompt": words(200, 1), "n_predict": 100, "temperature": 0}
    timings = [server.ask("/completion", body)["timings"] for _ in range(2)]
    for metric, field in {
        "prompt_tokens_total": "prompt_n",
        "prompt_tokens_cached_total": "cache_n",
        "tokens_predicted_total": "predicted_n",
        "spec_decode_num_draft_tokens_total": "draft_n",
        "spec_decode_num_accepted_tokens_total": "draft_n_accepted",
    }.items():
        assert server.metric(metric) == sum(each[field] for each in timings) > 0, metric
    assert (server.metric("n_busy_slots_per_decode"), server.metric("n_tokens_max")) == (1, 300)

    # Every draft token is accepted here, so each draft counts at position 0.
    by_position = {s.labels["position"]: s.value for s in metrics_of(server) if "position" in s.labels}
    assert by_position["0"] == server.metric("spec_decode_num_drafts_total")
    assert sum(by_position.values()) == server.metric("spec_decode_num_accepted_tokens_total")
    with server.open("/metrics") as response:
        assert 0 < int(response.headers["Process-Start-Time-Unix"]) <= time.time()


def test_a_slot_shows_its_request_and_a_balancer_learns_that_none_is_free(serve_scripted):
    server = serve_scripted("-np", 1, "-c", 1 << 20)
    server.ask("/completion", {"prompt": "ab", "n_predict": 0})
    assert not server.ask("/slots?fail_on_no_slot=1")[0]["is_processing"]
    with server.open("/completion", ENDLESS | {"n_predict": 10**6}) as response:
        next(events_of(response))
        eventually(lambda: server.ask("/slots")[0]["next_token"][0]["n_decoded"] > 0)
        (slot,) = server.ask("/slots")
        assert [slot[f"n_prompt_tokens{part}"] for part in ("", "_cache", "_processed")] == [3, 2, 1]
        assert slot["next_token"][0]["n_decoded"] + slot["next_token"][0]["n_remain"] == 10**6
        assert server.ask("/slots?fail_on_no_slot=1", status=503)["error"]["type"] == "unavailable_error"


def test_status_routes_let_a_model_sleep(serve_scripted):
    server = serve_scripted("--sleep-idle-seconds", 1, "-np", 2)
    eventually(lambda: server.ask("/props")["is_sleeping"])
    assert len(server.ask("/slots")) == 2 and server.ask("/health") and metrics_of(server)
    properties = server.ask("/props")
    assert properties["is_sleeping"] and properties["default_generation_settings"]["n_ctx"] == 4096


def test_a_router_describes_itself_and_each_model(serve, tmp_path):
    (tmp_path / "models").mkdir()
    for name in "ab":
        write_scripted_model(tmp_path / f"models/{name}.gguf", {})
    server = serve("--models-dir", tmp_path / "models", "--models-max", 2, "-t", 1, "-c", CONTEXT)
    properties = server.ask("/props")
    assert [properties[name] for name in ("role", "max_instances", "models_autoload")] == ["router", 2, True]
    first, second = (server.ask(f"/props?model={name}")["model_alias"] for name in "ab")

    def models_in(query):
        return {sample.labels["model"] for sample in metrics_of(server, query) if "model" in sample.labels}

    assert models_in("") == {first, second} and models_in("?model=b") == {second}
