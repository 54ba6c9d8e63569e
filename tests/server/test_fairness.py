"""No tenant starves another, and a seed gives the same text whatever else is being served."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support.serving import bearing, eventually, words

ANN, BOB, EVE = bearing("sk-ann"), bearing("sk-bob"), bearing("sk-eve")  # ann and bob are one tenant
COMPLETIONS = "/v1/completions"
WITHOUT_END = {"prompt": "a", "ignore_eos": True, "max_tokens": 1 << 30, "stream": True}


def texts(server, key=None, **fields):
    reply = server.ask(COMPLETIONS, {"prompt": "abc", "max_tokens": 20, "ignore_eos": True} | fields, key)
    return [choice["text"] for choice in reply["choices"]]


@pytest.mark.parametrize(
    ("flags", "choices"),
    [(["-np", 4], 4), (["-np", 1], 1), (["-np", 4, "--cache-ram", 0], 1)],
    ids=["all places", "the only place", "all pages"],
)
def test_a_tenant_is_served_beside_replies_that_never_end(serve_small, key_file, flags, choices):
    server = serve_small("--api-key-file", key_file, "-c", 256, "--context-shift", *flags)
    request = {"prompt": words(200, 1), "seed": 1}
    alone = texts(server, EVE, **request)
    with server.open(COMPLETIONS, WITHOUT_END | {"n": choices}, ANN):
        eventually(lambda: "The context is full" in server.log)
        assert texts(server, EVE, **request) == alone


def test_a_queue_that_one_tenant_has_filled_keeps_an_even_share_for_another(serve_small, key_file):
    server = serve_small("--api-key-file", key_file, "-c", 256, "--context-shift", "-np", 1, "--max-queue", 3)
    with ExitStack() as streams:

        def status_for(key):
            return streams.enter_context(server.open(COMPLETIONS, WITHOUT_END, key)).status

        assert [status_for(key) for key in [ANN] * 4 + [BOB]] == [200] * 4 + [503]
        assert [status_for(key) for key in [EVE] * 3 + [ANN]] == [200, 200, 503, 503]


def test_a_tenant_that_holds_all_connections_keeps_no_other_out(serve_small, key_file):
    server = serve_small("--api-key-file", key_file, "-c", 256, "--context-shift", "--max-connections", 2)
    with ExitStack() as streams:
        statuses = [streams.enter_context(server.open(COMPLETIONS, WITHOUT_END, ANN)).status for _ in range(17)]
        assert statuses == [200] * 16 + [503]
        assert texts(server, EVE) and server.ask("/health", headers=ANN)["status"] == "ok"
        server.ask("/props", headers=bearing("sk-unknown"), status=503)


def test_large_bodies_that_take_turns_all_get_their_answers(serve_small, key_file):
    server = serve_small("--api-key-file", key_file)
    body = {"content": words(300_000, 1)}
    alone = server.ask("/tokenize", body, EVE)
    with ThreadPoolExecutor(8) as clients:
        assert all(clients.map(lambda _: server.ask("/tokenize", body, ANN) == alone, range(8)))


def test_seeds_beyond_63_bits_give_texts_of_their_own(serve_small):
    server = serve_small()
    seeds = [2**63 - 2, 2**63 - 1, 2**63, 2**64 - 2, 2**100 + 1, 2**100 + 2, -(2**100) - 3]
    replies = [texts(server, seed=seed, temperature=2)[0] for seed in seeds * 2]
    assert len(set(replies)) == len(seeds) and replies[: len(seeds)] == replies[len(seeds) :]


def test_a_shifted_reply_that_is_preempted_keeps_its_text(serve_kept, key_file):
    server = serve_kept("--api-key-file", key_file, "-c", 256, "--context-shift", "--cache-ram", 0)
    request = {"prompt": words(250, 1), "max_tokens": 700, "seed": 1}
    alone = texts(server, ANN, **request)
    with server.open(COMPLETIONS, WITHOUT_END | {"prompt": words(250, 2)}, EVE):
        assert texts(server, ANN, **request) == alone


def test_neighbouring_seeds_share_no_choices_and_the_first_is_the_seeds_own(serve_small):
    server = serve_small()
    replies = {seed: texts(server, n=4, seed=seed, temperature=2) for seed in (1, 2, 3)}
    assert len({text for choices in replies.values() for text in choices}) == 12
    assert texts(server, n=4, seed=2, temperature=2) == replies[2]
    assert texts(server, seed=2, temperature=2) == replies[2][:1]


def test_replies_under_grammars_equal_their_solo_runs_beside_an_ambiguous_one(serve_small, key_file):
    server = serve_small("--api-key-file", key_file)
    request = {"grammar": 'root ::= ([a-c]{3} " "){8}', "max_tokens": 32, "n": 3, "seed": 1, "ignore_eos": False}
    alone = texts(server, EVE, **request)
    with server.open(COMPLETIONS, WITHOUT_END | {"grammar": "root ::= root root | [a-g]", "n": 4}, ANN):
        assert texts(server, EVE, **request) == alone


@pytest.mark.parametrize("max_tokens", [0, 3])
def test_choices_with_echo_compute_each_prompt_once_and_all_get_its_scores(serve_small, max_tokens):
    server = serve_small("-np", 3)
    prompts = [words(300, 1), words(200, 2)]
    request = {"echo": True, "logprobs": 2, "max_tokens": max_tokens, "temperature": 0, "ignore_eos": True}
    reply = server.ask(COMPLETIONS, request | {"prompt": prompts, "n": 4})
    # Each of the 2 prompts is prefilled once, and its 3 other choices recompute only the last token.
    assert server.metric("prompt_tokens_total") == reply["usage"]["prompt_tokens"] + 2 * 3

    alone = [server.ask(COMPLETIONS, request | {"prompt": prompt})["choices"][0]["logprobs"] for prompt in prompts]
    assert [choice["logprobs"] for choice in reply["choices"]] == [alone[0]] * 4 + [alone[1]] * 4

    # The prompts are cached by now, so the other choices could finish before the one that computes the prompt's
    # logprobs.
    streamed = [[] for _ in range(8)]
    for event in server.stream(COMPLETIONS, request | {"prompt": prompts, "n": 4}):
        streamed[event["choices"][0]["index"]] += event["choices"][0]["logprobs"]["token_logprobs"]
    assert streamed == [choice["logprobs"]["token_logprobs"] for choice in reply["choices"]]
