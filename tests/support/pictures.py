"""Pictures as people send them, and what transformers makes of them with the real SmolVLM-256M."""

import base64
import functools
import io
from importlib import resources

from PIL import Image, ImageDraw, ImageFont

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMOLVLM_FILES = (
    *("config.json", "generation_config.json", "model.safetensors", "chat_template.json"),
    *("preprocessor_config.json", "processor_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
)

# Splitting makes 17 tiles of a usual picture, which is slow. These flags are transformers' do_image_splitting=False.
ONE_TILE = ("--image-max-tokens", 64)
REPLY_TOKENS = 16
QUESTIONS = {"photo": "What is in this photo?", "screenshot": "What does the error say?", "scan": "What is the title?"}


def file_of(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def photo():
    """A dahlia, from the sample images of scikit-learn."""
    return (resources.files("sklearn.datasets.images") / "flower.jpg").read_bytes()


def screenshot():
    """An error dialog, in a PNG file with an alpha channel."""
    image = Image.new("RGBA", (800, 500), "#3a6ea5")
    draw = ImageDraw.Draw(image)
    draw.rectangle((100, 90, 700, 410), "#f0f0f0", "black")
    draw.rectangle((100, 90, 700, 150), "#b02020")
    draw.text((120, 100), "Error", "white", ImageFont.load_default(36))
    draw.text((150, 210), "The disk is full.", "black", ImageFont.load_default(60))
    draw.rectangle((550, 330, 670, 385), "white", "black")
    draw.text((585, 338), "OK", "black", ImageFont.load_default(32))
    return file_of(image)


def scan():
    """A slightly crooked page, in a grey JPEG file."""
    image = Image.new("L", (620, 877), 240)
    draw = ImageDraw.Draw(image)
    draw.text((70, 80), "Annual Report", 20, ImageFont.load_default(68))
    lines = ("Sales of tea rose by a fifth.", "We opened two new shops.", "The board thanks all staff.")
    draw.multiline_text((70, 240), "\n".join(lines), 40, ImageFont.load_default(34), spacing=30)
    return file_of(image.rotate(1.5, Image.Resampling.BICUBIC, fillcolor=240), "JPEG", quality=70)


def banner():
    """So wide that it becomes two tiles and the view of the whole, at a longest edge of 1,024."""
    image = Image.new("RGB", (900, 300), "white")
    ImageDraw.Draw(image).text((60, 100), "All tests have passed", "#106020", ImageFont.load_default(80))
    return file_of(image)


PICTURES = {"photo": photo, "screenshot": screenshot, "scan": scan}


def in_base64(file):
    return base64.b64encode(file).decode()


def data_url(file):
    return f"data:{Image.open(io.BytesIO(file)).get_format_mimetype()};base64,{in_base64(file)}"


def image_url(source):
    """A part for chat completions, from a file's bytes or a URL."""
    url = source if isinstance(source, str) else f"data:image/png;base64,{in_base64(source)}"
    return {"type": "image_url", "image_url": {"url": url}}


def user_says(*parts):
    """A message for chat completions. A part is a text, a file's bytes, or a finished part."""
    makers = {str: lambda text: {"type": "text", "text": text}, bytes: image_url, dict: dict}
    return {"role": "user", "content": [makers[type(part)](part) for part in parts]}


@functools.cache
def processor_of(folder):
    import transformers

    return transformers.AutoProcessor.from_pretrained(folder, backend="pil")


def inputs_of(folder, messages, **settings):
    """The processor's tensors for messages of the form (role, part, ...), where a part is a text or a file's bytes."""
    from transformers.image_utils import load_image

    def typed(part):
        return {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}

    processor = processor_of(folder)
    typed_messages = [{"role": role, "content": list(map(typed, parts))} for role, *parts in messages]
    text = processor.apply_chat_template(typed_messages, add_generation_prompt=True)
    images = [load_image(in_base64(part)) for _, *parts in messages for part in parts if isinstance(part, bytes)]
    return processor(text=text, images=[images], return_tensors="pt", **settings)


@functools.cache
def model_of(folder):
    import transformers

    return transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype="float32").eval()


@functools.cache
def greedy_text(folder, file, question, longest_edge=None):
    """transformers' first REPLY_TOKENS for a message with the picture and then the question.

    The picture is split into tiles only if `longest_edge` is given.
    """
    settings = {"size": {"longest_edge": longest_edge}} if longest_edge else {"do_image_splitting": False}
    inputs = inputs_of(folder, [("user", file, question)], **settings)
    tokens = model_of(folder).generate(**inputs, max_new_tokens=REPLY_TOKENS, do_sample=False)[0]
    return processor_of(folder).decode(tokens[inputs["input_ids"].shape[1] :], skip_special_tokens=True)
