"""The server checks a picture within the memory of one request."""

from PIL import Image
from support.converted import fixture
from support.picture_files import saved
from support.pictures import data_url
from support.serving import Server, say
from support.vision_models import mmproj_fixture


def test_only_a_file_that_must_be_held_whole_counts_its_pixels(build_folder, tmp_path):
    model = ["-m", fixture("qwen3vl"), "--mmproj", mmproj_fixture("qwen3vl"), "--chat-template", "chatml"]
    limits = ["--image-max-tokens", 16, "--request-memory", 24, "-t", 1]  # a request may take 9 MiB
    server = Server(build_folder / "samovar", model + limits, tmp_path / "log")
    picture = Image.new("RGB", (2000, 2000), "red")  # 12 MB
    try:
        for kind, settings, status in [("JPEG", {}, 200), ("PNG", {}, 200), ("JPEG", {"progressive": True}, 413)]:
            part = {"type": "image_url", "image_url": {"url": data_url(saved(picture, kind, **settings))}}
            server.chat(messages=[say("user", [part])], max_tokens=1, status=status)
    finally:
        server.stop()
