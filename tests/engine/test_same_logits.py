"""Same tokens, same logits, on a real model."""

import numpy as np
import pytest
import tokenizers

VOCABULARY = 49152


@pytest.fixture(scope="module")
def tokens(smollm2, prose):
    return tokenizers.Tokenizer.from_file(str(smollm2 / "tokenizer.json")).encode(prose[:3000]).ids[:300]


def assert_all_the_same(results, ways):
    assert np.isfinite(results).all()
    for result, way in zip(results, ways, strict=True):
        assert result.tobytes() == results[0].tobytes(), way


@pytest.mark.parametrize("quant", [{}, {"quant": "q8_0"}], ids=["bf16", "q8_0"])
def test_chunks_neighbours_and_threads_change_nothing(quant, smollm2, tokens, logits):
    ways = [{"threads": threads, "chunks": [300]} for threads in (1, 2, 3)]
    ways += [{"threads": 3, "chunks": [7, 33, 1, 65]}, {"threads": 2, "chunks": [1]}]
    ways += [{"threads": 2, "chunks": [45, 1, 3], "neighbours": 2}]
    assert_all_the_same(logits(smollm2, tokens, VOCABULARY, first=240, ways=ways, **quant), ways)


@pytest.mark.parametrize("cache", ["f32", "f16", "bf16", "f8_e4m3", "q8_0", "q5_0", "q4_0"])
def test_cache_hits_batches_and_preemption_change_nothing(cache, smollm2, tokens, logits):
    """The prompt and its reply fill five pages. The cached prefix ends at token 225, in the middle of the fourth."""
    ways = ["cold", "cached prefix", "mixed batch", "preempted"]
    results = logits(smollm2, tokens[:240], VOCABULARY, first=230, generate=30, ways=ways, cache=cache, quant="q8_0")
    assert results.shape[1] == 10 + 29
    assert_all_the_same(results, ways)
