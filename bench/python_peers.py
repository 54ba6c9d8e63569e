"""Times a peer that is a Python package, and prints its prefill and decode speeds as JSON.

compare.py runs this with the Python that has the package. Every prompt is new random tokens, so no cache helps.
"""

import importlib
import json
import random
import sys
import time

from programs import Test

GGML_TYPES = {"f32": 0, "f16": 1, "q4_0": 2, "q5_0": 6, "q8_0": 8, "bf16": 30}


def random_tokens(count: int) -> list[int]:
    """Ids that are ordinary text in every vocabulary."""
    return random.choices(range(500, 2000), k=count)


def llama_cpp_python(test: Test) -> list[tuple[float, float]]:
    model = importlib.import_module("llama_cpp").Llama(
        str(test.model),
        n_ctx=test.context + 1,
        n_threads=test.threads,
        n_threads_batch=test.threads,
        type_k=GGML_TYPES[test.cache],
        type_v=GGML_TYPES[test.cache],
        flash_attn=True,
        verbose=False,
    )
    model.eval(random_tokens(max(test.depth, 1)))  # without a depth, this only warms up

    def speed(calls: int, tokens_in_call: int) -> float:
        model.n_tokens = test.depth  # the next call forgets the tokens after these
        start = time.perf_counter()
        for _ in range(calls):
            model.eval(random_tokens(tokens_in_call))
        return calls * tokens_in_call / (time.perf_counter() - start)

    return [(speed(1, test.prompt), speed(test.generation, 1)) for _ in range(test.repetitions)]


def openvino_genai(test: Test) -> list[tuple[float, float]]:
    """It chooses its own cache type. Its time to the first token is the prefill's."""
    numpy, openvino = importlib.import_module("numpy"), importlib.import_module("openvino")
    pipeline = importlib.import_module("openvino_genai").LLMPipeline(
        str(test.model), "CPU", INFERENCE_NUM_THREADS=test.threads
    )

    def milliseconds(prompt: int, reply: int) -> tuple[float, float]:
        tokens = openvino.Tensor(numpy.array([random_tokens(prompt)], numpy.int64))
        times = pipeline.generate(tokens, max_new_tokens=reply, ignore_eos=True, do_sample=False).perf_metrics
        return times.get_ttft().mean, times.get_tpot().mean

    milliseconds(16, 2)
    return [
        (1000 * test.prompt / milliseconds(test.prompt, 1)[0], 1000 / milliseconds(1, test.generation + 1)[1])
        for _ in range(test.repetitions)
    ]


def main() -> None:
    package, fields = sys.argv[1:]
    timer = {"llama-cpp-python": llama_cpp_python, "openvino-genai": openvino_genai}[package]
    print(json.dumps(timer(Test(**json.loads(fields)))))


if __name__ == "__main__":
    main()
