"""A server's steps on a GPU: what they send to the host, and what happens if they never end."""

from support.serving import say, words


def test_a_device_that_hangs_fails_its_requests_and_serves_again_once_it_is_reset(gpu, serve_small):
    server = serve_small(family="llama")
    body = {"messages": [say("user", words(30, 1))], "temperature": 0, "max_tokens": 5}
    before = server.chat(**body)
    gpu.set(hung=1)
    for _ in range(2):  # the second finds the device hanging as the model is loaded again
        error = server.chat(**body, status=500)["error"]["message"]
        assert "Vulkan0" in error and "has not answered for 30 seconds" in error
    gpu.set(hung=None)
    assert server.chat(**body)["choices"] == before["choices"]


def test_a_reply_is_the_same_from_the_top_logits_as_from_all(gpu, serve_small):
    server = serve_small("--no-lookup", family="llama")
    for sampling in ({}, {"temperature": 1.5, "top_p": 1, "min_p": 0}, {"temperature": 1.5, "repeat_penalty": 1.3}):
        body = {"messages": [say("user", words(30, 1))], "seed": 1, "max_tokens": 40, "ignore_eos": True} | sampling
        gpu.take_calls()
        from_top = server.chat(**body)
        assert gpu.take_calls().count("T") >= 30
        from_all = server.chat(**body, logprobs=True)
        assert from_top["choices"][0]["message"] == from_all["choices"][0]["message"]
