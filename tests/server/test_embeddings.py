"""Embeddings and reranking: against transformers, sentence-transformers and llama.cpp, and with bad input."""

import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import gguf
import numpy as np
import openai
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support.checkpoints import convert_to_gguf, randomize, save_tokenizer, tiny_config
from support.encoders import convert_bert_to_gguf, save_pooling, save_tiny_bert
from support.llama_cpp import llama_cpp_hidden
from support.serving import HELLO, eventually, words

EXACT = ("-ctk", "f32", "-ctv", "f32", "-t", 2)
# With the tiny BERT's tokenizer, the last two texts are longer than a KV page and an attention segment respectively.
# The last one also fills the context.
TEXTS = ["", "a", "Tea, or café?", "samovar " * 10, "abc " * 106]
PASSAGES = [
    "A samovar is a metal container traditionally used to heat and boil water for tea.",
    "Berlin had 3,520,031 registered inhabitants in an area of 891.82 km².",
    "Naïve café owners in 東京 don't serve Ελληνικός καφές 😀.",
    "Paging keeps memory from fragmenting, since every page is as good as any other. " * 14,
    "",
]
IN_FIVE_SCRIPTS = [
    "tea",
    "A samovar boils 2.5 litres of water for tea.",
    "В самоваре кипятят воду для чая.",
    "समोवर में चाय के लिए पानी उबाला जाता है।",
    "يُستخدم السماور لغلي الماء من أجل الشاي.",
    "茶炊是用来烧水泡茶的金属容器。",
]
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


def embed(server, inputs, **fields):
    reply = server.ask("/v1/embeddings", {"input": inputs} | fields)
    return np.array([entry["embedding"] for entry in reply["data"]])


def scores(server, query, documents, **fields):
    results = server.ask("/v1/rerank", {"query": query, "documents": documents} | fields)["results"]
    return [result["relevance_score"] for result in sorted(results, key=lambda result: result["index"])]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def assert_close(ours, expected, tolerance):
    assert np.shape(ours) == np.shape(expected)
    assert np.abs(np.subtract(ours, expected)).max() < tolerance


def hidden(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).last_hidden_state[0].numpy()


def problem(server, path, body):
    return server.ask(path, body, status=400)["error"]["message"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    model, tokenizer = save_tiny_bert(transformers.BertModel, folder)
    save_pooling(folder, pooling_mode_cls_token=False, pooling_mode_mean_tokens=True)
    tokens = tokenizer(TEXTS).input_ids
    return SimpleNamespace(folder=folder, tokens=tokens, rows=[hidden(model, ids) for ids in tokens])


@pytest.fixture(scope="module")
def cross_encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cross_encoder")
    model, tokenizer = save_tiny_bert(transformers.BertForSequenceClassification, folder, num_labels=1)
    with torch.no_grad():
        expected = model(**tokenizer(["hot tea"] * 4, TEXTS[:4], padding=True, return_tensors="pt")).logits[:, 0]
    return SimpleNamespace(folder=folder, model=model, query="hot tea", documents=TEXTS[:4], scores=expected.numpy())


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    """A decoder saved like Qwen3-Embedding: no output matrix, and no "model." prefix in its tensor names."""
    folder = tmp_path_factory.mktemp("decoder")
    torch.manual_seed(1)
    model = transformers.AutoModel.from_config(tiny_config("qwen3", head_dim=32)).eval()
    randomize(model)
    model.save_pretrained(folder)
    save_tokenizer(folder)
    save_pooling(folder, pooling_mode="lasttoken")
    tokens = [random.Random(size).choices(range(256), k=size) for size in (1, 9, 300)]
    return SimpleNamespace(folder=folder, tokens=tokens, rows=[hidden(model, ids) for ids in tokens])


@pytest.fixture(scope="module")
def embedder(serve_for_module, encoder):
    return serve_for_module("-m", encoder.folder, *EXACT)


@pytest.fixture(scope="module")
def reranker(serve_for_module, cross_encoder):
    return serve_for_module("-m", cross_encoder.folder, "--rerank", *EXACT)


def test_bert_matches_transformers(embedder, encoder):
    means = np.array([rows.mean(0) for rows in encoder.rows])
    assert_close(embed(embedder, TEXTS), unit(means), 1e-5)
    assert_close(embed(embedder, TEXTS, embd_normalize=-1), means, 1e-4)
    assert_close(embed(embedder, TEXTS, dimensions=10), unit(means[:, :10]), 1e-5)
    assert "warning" not in embedder.log.lower()


@pytest.mark.parametrize("backend", [EXACT, ("--backend", "reference")])
def test_without_pooling_each_token_has_a_row(backend, serve, encoder):
    server = serve("-m", encoder.folder, "--pooling", "none", *backend)
    for entry, rows in zip(server.ask("/embedding", {"content": TEXTS}), encoder.rows, strict=True):
        assert_close(entry["embedding"], rows, 1e-4)
    assert "Use /embedding" in problem(server, "/v1/embeddings", {"input": "a"})
    assert "Send less" in problem(server, "/embedding", {"input": [encoder.tokens[-1]] * 600})


def test_bert_from_gguf_matches_transformers_and_llama_cpp(serve, encoder, tmp_path):
    path = convert_bert_to_gguf(encoder.folder, tmp_path / "bert.gguf", gguf.PoolingType.CLS)
    ours = embed(serve("-m", path, "--embeddings", *EXACT), TEXTS)
    assert_close(ours, unit(np.array([rows[0] for rows in encoder.rows])), 1e-5)
    # The tolerance is wider because llama.cpp looks GELU up in a 16-bit table of its tanh approximation.
    assert_close(ours[3], unit(llama_cpp_hidden(path, encoder.tokens[3])[0]), 1e-3)


def test_a_checkpoint_from_pre_training_is_pooled_by_the_mean(serve, tmp_path):
    model, tokenizer = save_tiny_bert(transformers.BertForPreTraining, tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    old = {n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): t for n, t in tensors.items()}
    save_file(old, tmp_path / "model.safetensors")
    server = serve("-m", tmp_path, *EXACT)
    assert_close(embed(server, "tea")[0], unit(hidden(model.bert, tokenizer("tea").input_ids).mean(0)), 1e-5)
    assert "so it is 'mean'" in server.log


def test_a_cross_encoder_matches_transformers(reranker, cross_encoder, serve, tmp_path):
    ask = (cross_encoder.query, cross_encoder.documents)
    assert_close(scores(reranker, *ask), cross_encoder.scores, 1e-4)
    whole = convert_bert_to_gguf(cross_encoder.folder, tmp_path / "a.gguf", heads=("pooler.dense", "classifier"))
    assert scores(serve("-m", whole, *EXACT), *ask) == scores(reranker, *ask)


def test_a_cross_encoder_without_its_pooler_is_refused_with_the_remedy(refusal, cross_encoder, tmp_path):
    """llama.cpp's converter drops the pooler, so such files exist."""
    path = convert_bert_to_gguf(cross_encoder.folder, tmp_path / "a.gguf", heads=("classifier",))
    message = refusal("serve", "--port", 0, "-m", path)
    assert "lacks BERT's pooler" in message
    assert "'samovar convert'" in message


def test_a_pooled_decoder_matches_transformers_and_reuses_its_cache(serve, decoder, tmp_path):
    server = serve("-m", decoder.folder, *EXACT)
    ours = embed(server, decoder.tokens)
    assert_close(ours, unit(np.array([rows[-1] for rows in decoder.rows])), 1e-5)
    assert np.array_equal(embed(server, decoder.tokens[2])[0], ours[2])
    assert "300 tokens, 299 reused" in server.log
    embed(server, decoder.tokens[2], cache_salt="other")
    assert "300 tokens, 0 reused" in server.log

    path = convert_to_gguf(
        decoder.folder, tmp_path / "a.gguf", extra=lambda w: w.add_pooling_type(gguf.PoolingType.MEAN)
    )
    server = serve("-m", path, *EXACT)
    ours = embed(server, decoder.tokens)
    assert_close(ours, unit(np.array([rows.mean(0) for rows in decoder.rows])), 1e-5)
    assert np.array_equal(embed(server, decoder.tokens[2])[0], ours[2])


def test_converted_models_keep_their_pooling(
    samovar, serve, embedder, reranker, encoder, cross_encoder, decoder, tmp_path
):
    def converted(model):
        path = tmp_path / f"{model.folder.name}.gguf"
        samovar("convert", "-m", model.folder, "-o", path, "--type", "f32")
        return path

    assert_close(embed(serve("-m", converted(decoder), *EXACT), decoder.tokens[1])[0], unit(decoder.rows[1][-1]), 1e-5)
    ask = (cross_encoder.query, cross_encoder.documents)
    assert scores(serve("-m", converted(cross_encoder), *EXACT), *ask) == scores(reranker, *ask)
    path = converted(encoder)
    assert np.array_equal(embed(serve("-m", path, *EXACT), TEXTS), embed(embedder, TEXTS))
    assert_close(unit(llama_cpp_hidden(path, encoder.tokens[3])), unit(encoder.rows[3]), 1e-3)


def test_a_chat_model_embeds_only_when_told(serve, tiny):
    server = serve("-m", tiny, "-t", 1)
    assert "--embeddings" in problem(server, "/v1/embeddings", {"input": "a"})
    assert "--reranking" in problem(server, "/v1/rerank", {"query": "a", "documents": ["b"]})
    server = serve("-m", tiny, *EXACT, env={"LLAMA_ARG_EMBEDDINGS": "1"})
    expected = hidden(transformers.AutoModel.from_pretrained(tiny), [5, 6, 7])[-1]
    assert_close(embed(server, [5, 6, 7])[0], unit(expected), 1e-5)
    assert "no tokens" in problem(server, "/v1/embeddings", {"input": ""})


def test_same_tokens_give_the_same_bits_in_any_batch(serve, encoder):
    rng = random.Random(1)
    inputs = [rng.choices(range(50), k=rng.choice([1, 2, 9, 64, 65, 320])) for _ in range(40)]
    inputs += [tokens[:-1] or tokens for tokens in inputs]  # a decoder would find these prefixes in its cache
    options = ("-m", encoder.folder, "--quant", "q8_0")
    alone = embed(serve(*options, "-t", 1, "-np", 1), inputs)
    server = serve(*options, "-t", 2, "--max-queue", 0)
    orders = [rng.sample(range(len(inputs)), len(inputs)) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        together = list(pool.map(lambda order: embed(server, [inputs[i] for i in order]), orders))
    for order, vectors in zip(orders, together, strict=True):
        assert np.array_equal(vectors, alone[order])


def test_a_client_that_leaves_ends_its_work(serve, encoder):
    server = serve("-m", encoder.folder, "--backend", "reference", "-t", 1, "-np", 1)
    with server.send_and_hold("/v1/embeddings", {"input": [TEXTS[-1]] * 2048}):
        eventually(lambda: server.metric("requests_deferred"))
    eventually(lambda: "ended early" in server.log)
    server.await_idle()


def test_the_openai_sdk(embedder, encoder):
    client = openai.OpenAI(base_url=f"{embedder.url}/v1", api_key="none", max_retries=0)
    expected = embed(embedder, TEXTS).tolist()
    for inputs, form in ((TEXTS, {}), (TEXTS, {"encoding_format": "float"}), (encoder.tokens, {})):
        reply = client.embeddings.create(model="any", input=inputs, **form)  # the SDK asks for base64 by default
        assert [(entry.index, entry.embedding) for entry in reply.data] == list(enumerate(expected))
        assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(map(len, encoder.tokens))
    for dimensions in (1, 2, 3):  # covers each length of base64 padding
        for one in (TEXTS[2], encoder.tokens[2]):
            (entry,) = client.embeddings.create(model="any", input=one, dimensions=dimensions).data
            assert_close(entry.embedding, unit(np.array(expected[2][:dimensions])), 1e-6)
    with pytest.raises(openai.BadRequestError, match=r"320 tokens, but 'input\[1\]' has 321") as refusal:
        client.embeddings.create(model="any", input=["a", TEXTS[-1] + "d"])
    assert refusal.value.code == "context_length_exceeded"


def test_llama_servers_own_routes(embedder):
    expected = [{"index": 0, "embedding": embed(embedder, "tea").tolist()}]
    assert embedder.ask("/embedding", {"content": "tea"}) == embedder.ask("/embeddings", {"input": ["tea"]}) == expected


def test_the_forms_of_reranking(reranker, cross_encoder):
    query, documents = cross_encoder.query, cross_encoder.documents
    best = np.argsort(-cross_encoder.scores).tolist()
    reply = reranker.ask("/v1/rerank", {"query": query, "documents": documents, "top_n": 9})
    assert [result["index"] for result in reply["results"]] == best
    assert reply["usage"]["total_tokens"] == 4 * 9 + 0 + 1 + 11 + 70
    body = {"query": query, "documents": [{"text": text} for text in documents], "top_n": 2, "return_documents": True}
    for path in ("/rerank", "/reranking", "/v1/reranking"):
        assert reranker.ask(path, body)["results"] == [
            result | {"document": {"text": documents[result["index"]]}} for result in reply["results"][:2]
        ]
    assert reranker.ask("/rerank", {"query": query, "texts": documents, "return_text": True}) == [
        {"index": r["index"], "score": r["relevance_score"], "text": documents[r["index"]]} for r in reply["results"]
    ]


def test_an_input_may_mix_ids_and_text(embedder, encoder):
    opening, *tea, closing = encoder.tokens[2]
    expected = embed(embedder, [[opening, *tea, 9, closing]])
    assert np.array_equal(embed(embedder, [opening, TEXTS[2], 9, closing]), expected)
    assert np.array_equal(embed(embedder, [TEXTS[2], 9]), expected)
    assert np.array_equal(embed(embedder, ["a", [TEXTS[2], 9]])[1:], expected)
    assert np.array_equal(embed(embedder, TEXTS[2], add_special_tokens=False), embed(embedder, tea))


@pytest.mark.parametrize(
    ("fields", "keeps"),
    [
        ({"truncate": True}, "start"),
        ({"truncation": True}, "start"),
        ({"truncate": "END"}, "start"),
        ({"truncate_prompt_tokens": -1}, "start"),
        ({"truncate_prompt_tokens": 9999}, "start"),
        ({"truncate_prompt_tokens": 40}, "start"),
        ({"truncate": "START"}, "end"),
        ({"truncate": True, "truncation_direction": "Left"}, "end"),
        ({"truncate_prompt_tokens": 3, "truncation_side": "left"}, "end"),
    ],
)
def test_an_input_is_cut_as_transformers_cuts_it(embedder, encoder, fields, keeps):
    side = "right" if keeps == "start" else "left"
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder.folder, truncation_side=side)
    texts = ["a", words(600, seed=1)]
    most = fields["truncate_prompt_tokens"] if fields.get("truncate_prompt_tokens") in range(320) else 320
    expected = embed(embedder, tokenizer(texts, truncation=True, max_length=most).input_ids).tolist()
    for inputs in (texts, tokenizer(texts).input_ids):
        data = embedder.ask("/v1/embeddings", {"input": inputs} | fields)["data"]
        assert [entry["embedding"] for entry in data] == expected
        assert [entry.get("truncated") for entry in data] == [None, True]


def test_nothing_is_cut_unasked(embedder, reranker):
    long = words(600, seed=1)
    for fields in ({}, {"truncate": False}, {"truncate": "NONE"}, {"truncation": False}, {"truncation_side": "left"}):
        assert '"truncate": true' in problem(embedder, "/v1/embeddings", {"input": long} | fields)
        assert '"truncate": true' in problem(reranker, "/v1/rerank", {"query": "a", "documents": [long]} | fields)
    for query, document, fields in [
        (long, "a", {"max_tokens_per_doc": 9}),
        ("a", long, {"max_tokens_per_query": 9}),
        ("a", long, {"max_tokens_per_doc": 0}),
    ]:
        assert "with the query" in problem(reranker, "/v1/rerank", {"query": query, "documents": [document]} | fields)


@pytest.mark.parametrize(
    ("query_size", "fields", "strategy", "most"),
    [
        (9, {"truncate": True}, "longest_first", 320),
        (500, {"truncation": True}, "longest_first", 320),
        (60, {"truncate_prompt_tokens": 50, "truncation_side": "left"}, "longest_first", 50),
        (300, {"max_tokens_per_doc": 4096}, "only_second", 320),
        (300, {"max_chunks_per_doc": 1}, "only_second", 320),
    ],
)
def test_a_pair_is_cut_as_transformers_cuts_it(reranker, cross_encoder, query_size, fields, strategy, most):
    side = fields.get("truncation_side", "right")
    tokenizer = transformers.AutoTokenizer.from_pretrained(cross_encoder.folder, truncation_side=side)
    query, documents = words(query_size, seed=1), ["tea", words(400, seed=2), words(700, seed=3)]
    pairs = tokenizer([query] * 3, documents, truncation=strategy, max_length=most, padding=True, return_tensors="pt")
    with torch.no_grad():
        expected = cross_encoder.model(**pairs).logits[:, 0]
    assert_close(scores(reranker, query, documents, **fields), expected.numpy(), 1e-4)


def test_a_query_and_a_document_may_have_limits_of_their_own(reranker):
    cut = scores(reranker, "a b c d", ["e f g", "b"], max_tokens_per_query=3, max_tokens_per_doc=2)
    assert cut == scores(reranker, "a b c", ["e f", "b"])
    reply = reranker.ask("/v2/rerank", {"query": "a", "documents": ["e f g", "b"], "max_tokens_per_doc": 2})
    assert {result["index"]: result.get("truncated") for result in reply["results"]} == {0: True, 1: None}


def test_each_field_of_an_embedding_takes_effect_is_refused_or_is_harmless(embedder):
    def answer(**fields):
        return embedder.ask("/v1/embeddings", {"input": "tea"} | fields)["data"][0]["embedding"]

    raw = np.array(answer(embd_normalize=-1))
    effects = {"normalize": False, "normalized": False, "use_activation": False}
    for key, value in effects.items():
        assert answer(**{key: value}) == raw.tolist()
    for power in (1, 2, 3):
        assert_close(answer(embd_normalize=power), raw / np.linalg.norm(raw, power), 1e-6)
    assert_close(answer(embd_normalize=0), raw / np.abs(raw).max() * 32760, 0.01)
    assert answer(output_dimension=5) == answer(dimensions=5) != answer()
    assert answer(embedding_type="base64") == answer(encoding_format="base64") != answer()
    harmless = {"model": "m", "user": "u", "priority": 1, "request_id": "r", "mm_processor_kwargs": {}}
    assert answer(**harmless, embed_dtype="float32", output_dtype="float", endianness="little") == answer()
    refused = {"embed_dtype": "float16", "output_dtype": "int8", "endianness": "big", "late_chunking": True}
    refused |= {"prompt_name": "query", "instruction": "Find", "messages": HELLO, "truncate": "middle"}
    for key, value in (refused | {"truncate_prompt_tokens": 2, "truncation_side": "up"}).items():
        assert f"'{key}'" in problem(embedder, "/v1/embeddings", {"input": "tea", key: value})
    with embedder.open("/v1/embeddings", {"input": "tea", "input_type": "query"} | harmless) as response:
        assert response.headers["Samovar-Unknown-Fields"] == "input_type"
    tried = {"input", "dimensions", "encoding_format", *harmless}
    assert openai.types.EmbeddingCreateParams.__annotations__.keys() <= tried


def test_a_flag_sets_the_norm(serve, encoder):
    assert_close(np.abs(embed(serve("-m", encoder.folder, "-t", 1, "--embd-normalize", 1), "tea")).sum(), 1, 1e-6)


def test_unknown_fields_of_documents_are_named(reranker):
    body = {"query": "a", "documents": ["a", {"text": "b", "title": "zz"}], "instruction": ""}
    with reranker.open("/v1/rerank", body) as response:
        assert response.status == 200 and response.headers["Samovar-Unknown-Fields"] == "documents[].title"


def test_each_field_of_reranking_takes_effect_or_is_refused(reranker, cross_encoder):
    query, documents = cross_encoder.query, cross_encoder.documents
    for fields in ({"raw_scores": False}, {"use_activation": True}):
        assert_close(scores(reranker, query, documents, **fields), 1 / (1 + np.exp(-cross_encoder.scores)), 1e-4)
    assert_close(scores(reranker, query, documents, raw_scores=True, rank_fields=["text"]), cross_encoder.scores, 1e-4)
    assert [len(scores(reranker, query, documents, **fields)) for fields in ({"top_k": 1}, {"top_n": 0})] == [1, 4]
    for key, value in {"rank_fields": ["title"], "max_chunks_per_doc": 2, "instruction": "Find"}.items():
        assert f"'{key}'" in problem(reranker, "/v1/rerank", {"query": query, "documents": documents, key: value})


def test_bad_requests(embedder, reranker):
    for body, saying in [
        ({}, "'input' must be"),
        ({"input": []}, "'input' must be"),
        ({"input": 5}, "'input' must be"),
        ({"input": {"a": "b"}}, "'input' must be"),
        ({"input": ["a", None]}, "'input[1]' must be"),
        ({"input": [[]]}, "'input[0]' has no tokens"),
        ({"input": [1, None]}, "no token"),
        ({"input": [[57]]}, "tokens are 0 to 56. If these are the ids of OpenAI's tokenizer, send text"),
        ({"input": [-1]}, "no token"),
        ({"input": ["a"] * 2049}, "at most 2048"),
        ({"input": "a", "dimensions": 0}, "from 1 to 96"),
        ({"input": "a", "dimensions": 97}, "from 1 to 96"),
        ({"input": "a", "encoding_format": "int8"}, "'encoding_format'"),
        ({"input": "a", "embd_normalize": -2}, "'embd_normalize'"),
    ]:
        assert saying in problem(embedder, "/v1/embeddings", body), body
    for change, saying in [
        ({"query": None}, "'query'"),
        ({"documents": []}, "'documents'"),
        ({"documents": "b"}, "'documents'"),
        ({"documents": ["b", 1]}, "'documents[1]'"),
        ({"documents": [{}]}, "'documents[0].text'"),
        ({"documents": ["b", TEXTS[-1]]}, "'documents[1]' with the query has 322 tokens"),
        ({"top_n": -1}, "'top_n'"),
    ]:
        assert saying in problem(reranker, "/v1/rerank", {"query": "a", "documents": ["b"]} | change), change
    assert "/v1/rerank" in problem(reranker, "/v1/embeddings", {"input": "a"})
    assert "does not rerank" in problem(embedder, "/v1/rerank", {"query": "a", "documents": ["b"]})
    for path in ("/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages", "/completion"):
        assert "generates no text" in problem(embedder, path, {"messages": HELLO, "prompt": "a", "input": "a"})


@pytest.fixture
def refusal(samovar):
    def run(*arguments):
        result = samovar(*arguments, check=False)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
        return result.stderr

    return run


def test_commands_that_cannot_work(refusal, encoder, decoder, tiny):
    bert = ("-m", encoder.folder)
    for command in (
        ("run", *bert, "-p", "a"),
        ("run", "-m", decoder.folder, "-p", "a"),
        ("run", "-m", tiny, "-md", encoder.folder, "-p", "a"),
        ("chat", *bert),
        ("bench", *bert),
        ("eval", "perplexity", *bert, "-f", __file__),
    ):
        assert "cannot generate text" in refusal(*command)
    assert "Leave out -md" in refusal("info", *bert, "-md", tiny)
    assert "cannot rerank" in refusal("info", *bert, "--reranking")
    assert "is a decoder" in refusal("info", "-m", tiny, "--reranking")
    assert "at most 320 positions" in refusal("info", *bert, "-c", 321)
    assert "--pooling" in refusal("info", *bert, "--pooling", "max")


def test_settings_that_are_not_implemented(refusal, encoder, decoder, tmp_path):
    def changed(model, name, **settings):
        folder = shutil.copytree(model.folder, tmp_path / str(len(list(tmp_path.iterdir()))))
        path = folder / name
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))
        return folder

    dense = changed(encoder, "config.json")
    save_pooling(dense, ["Dense"], pooling_mode="mean")
    cased = changed(decoder, "sentence_bert_config.json", do_lower_case=True)
    save_tiny_bert(transformers.BertForSequenceClassification, tmp_path / "labels", num_labels=3)
    save_tiny_bert(transformers.BertForSequenceClassification, tmp_path / "types", num_labels=1, type_vocab_size=1)
    for folder, saying in [
        (changed(encoder, "config.json", position_embedding_type="relative_key"), "position_embedding_type"),
        (changed(encoder, "config.json", is_decoder=True), "is_decoder"),
        (changed(decoder, "config.json", is_causal=False), "is_causal"),
        (changed(encoder, "1_Pooling/config.json", pooling_mode_max_tokens=True), "'max_tokens and mean_tokens'"),
        (changed(decoder, "1_Pooling/config.json", pooling_mode="weightedmean"), "'weightedmean'"),
        (dense, "'Dense'"),
        (cased, "do_lower_case"),
        (tmp_path / "labels", "3 labels"),
        (tmp_path / "types", "one token type"),
    ]:
        assert saying in refusal("info", "-m", folder)


def test_minilm_matches_sentence_transformers(serve, minilm):
    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer(str(minilm), device="cpu").encode(PASSAGES)
    assert_close(embed(serve("-m", minilm, *EXACT), PASSAGES), expected, 1e-5)
    assert_close(embed(serve("-m", minilm), PASSAGES), expected, 5e-4)  # the relative error of an f16 KV cache


def test_minilm_in_llama_cpps_form_matches_sentence_transformers(serve, minilm, tmp_path):
    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer(str(minilm), device="cpu").encode(IN_FIVE_SCRIPTS)
    path = convert_bert_to_gguf(minilm, tmp_path / "minilm.gguf", gguf.PoolingType.MEAN)
    assert_close(embed(serve("-m", path, *EXACT), IN_FIVE_SCRIPTS), expected, 1e-5)


def test_the_multilingual_minilm_matches_sentence_transformers(serve, download):
    from sentence_transformers import SentenceTransformer

    files = ("config.json", "model.safetensors", "modules.json", "1_Pooling/config.json", "sentence_bert_config.json")
    folder = download("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", *files, *TOKENIZER_FILES)
    expected = SentenceTransformer(str(folder), device="cpu").encode(IN_FIVE_SCRIPTS)
    assert_close(embed(serve("-m", folder, *EXACT), IN_FIVE_SCRIPTS), unit(expected), 1e-5)


def test_the_ms_marco_cross_encoder_matches_sentence_transformers(serve, download):
    from sentence_transformers import CrossEncoder

    folder = download("cross-encoder/ms-marco-MiniLM-L6-v2", "config.json", "model.safetensors", *TOKENIZER_FILES)
    query = "How is water for tea heated?"
    expected = CrossEncoder(str(folder), device="cpu").predict([(query, passage) for passage in PASSAGES])
    assert_close(scores(serve("-m", folder, *EXACT), query, PASSAGES), expected, 1e-4)
    assert_close(scores(serve("-m", folder), query, PASSAGES), expected, 5e-4 * np.abs(expected).max())
