"""Tiny vision models, each around a text model of support/converted.py, and what transformers makes of pictures.

Every weight follows from its name, so the mmproj files under models/fixtures stay those of these checkpoints.
"""

import dataclasses
import importlib
import sys

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from support import converted
from support.checkpoints import save_tokenizer, tiny_config
from transformers.models.pixtral import image_processing_pil_pixtral

VIT = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
QWEN_VIT = {"hidden_size": 16, "intermediate_size": 24, "depth": 3, "num_heads": 2, "patch_size": 4}
QWEN_VIT |= {"num_position_embeddings": 25, "out_hidden_size": 32}
GEMMA4_VIT = VIT | {"intermediate_size": 32, "num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 210}
COLOURS = {"image_mean": [0.5, 0.375, 0.625], "image_std": [0.5, 0.25, 0.375]}
QWEN3_VL_TEXT = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_hidden_layers": 3}
QWEN3_VL_TEXT |= {"head_dim": 16, "rope_parameters": {"rope_theta": 100.0, "mrope_section": [4, 2, 2]}}
QWEN3_VL_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 12}
# These exist only as a part of their vision models, so their GGUF files are made from those.
OWN_TEXT_MODELS = {
    "qwen3vl": ("qwen3_vl_text", QWEN3_VL_TEXT),
    "qwen3vlmoe": ("qwen3_vl_moe_text", QWEN3_VL_TEXT | QWEN3_VL_EXPERTS),
}


@dataclasses.dataclass(frozen=True)
class Tower:
    """The classes and settings of transformers for a kind of tower. `tokens` are the control tokens, by their roles."""

    processor: type
    image_processor: str
    preprocessing: dict
    tokens: dict
    marker: str
    processing: dict = dataclasses.field(default_factory=dict)
    limits: dict = dataclasses.field(default_factory=dict)  # what `preprocessing` says and llama.cpp's files lack


def pixtral_processor():
    """It takes one function from a module that needs torchvision. That module's twin for Pillow has the same."""
    sys.modules.setdefault("transformers.models.pixtral.image_processing_pixtral", image_processing_pil_pixtral)
    return importlib.import_module("transformers.models.pixtral.processing_pixtral").PixtralProcessor


SMOLVLM = Tower(
    transformers.Idefics3Processor,
    "Idefics3ImageProcessorPil",
    COLOURS | {"size": {"longest_edge": 48}, "max_image_size": {"longest_edge": 16}},
    {"image_token": "<image>", "fake_token": "<fake_token_around_image>", "global_token": "<global-img>"},
    "<image>",
    {"image_seq_len": 4},
)
GEMMA3 = Tower(
    transformers.Gemma3Processor,
    "Gemma3ImageProcessorPil",
    COLOURS | {"size": {"height": 64, "width": 64}, "image_seq_length": 64},
    {"image_token": "<image_soft_token>", "boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"},
    "<start_of_image>",
    {"image_seq_length": 64},
)
GEMMA4 = Tower(
    transformers.Gemma4Processor,
    "Gemma4ImageProcessorPil",
    {"patch_size": 4, "max_soft_tokens": 70},
    {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
    | {"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"},
    "<|image|>",
    {"feature_extractor": None, "video_processor": None},
    {"max_rows": 100},
)
# Its own image processor needs torchvision, and gives what Gemma 4's does for patches as large as the merged ones.
GEMMA4_UNIFIED = dataclasses.replace(
    GEMMA4,
    processor=transformers.Gemma4UnifiedProcessor,
    preprocessing={"patch_size": 12, "pooling_kernel_size": 1, "max_soft_tokens": 70},
)
QWEN = Tower(
    transformers.Qwen3VLProcessor,
    "Qwen2VLImageProcessorPil",
    COLOURS | {"patch_size": 4, "size": {"shortest_edge": 6 * 64, "longest_edge": 40 * 64}},
    {"image_token": "<|image_pad|>", "vision_start_token": "<|vision_start|>", "vision_end_token": "<|vision_end|>"},
    "<|vision_start|><|image_pad|><|vision_end|>",
    limits={"min_rows": 6, "max_rows": 40},
)
PIXTRAL = Tower(
    pixtral_processor(),
    "PixtralImageProcessorPil",
    COLOURS | {"patch_size": 4, "size": {"longest_edge": 56}},
    {"image_token": "[IMG]", "break_token": "[IMG_BREAK]", "end_token": "[IMG_END]"},
    "[IMG]",
    {"patch_size": 4, "spatial_merge_size": 2},
)


@dataclasses.dataclass(frozen=True)
class VisionModel:
    model_type: str
    text: str  # the name of its text model's fixture
    mmproj: str  # the name of the model from which its mmproj fixture is made
    tower: Tower
    vision_config: dict
    settings: dict = dataclasses.field(default_factory=dict)
    text_settings: dict = dataclasses.field(default_factory=dict)


DEEPSTACK = QWEN_VIT | {"deepstack_visual_indexes": [0, 1]}
PIXTRAL_VIT = VIT | {"model_type": "pixtral", "num_hidden_layers": 3, "intermediate_size": 24, "image_size": 56}
VISION_MODELS = {
    "smolvlm": VisionModel("idefics3", "llama", "smolvlm", SMOLVLM, VIT | {"image_size": 16}),
    "smolvlm2": VisionModel("smolvlm", "llama", "smolvlm", SMOLVLM, VIT | {"image_size": 16}),
    "gemma3": VisionModel(
        "gemma3", "gemma3", "gemma3", GEMMA3, VIT | {"hidden_size": 24, "image_size": 64}, {"mm_tokens_per_image": 64}
    ),
    "gemma4 e2b": VisionModel("gemma4", "gemma4 e2b", "gemma4 e2b", GEMMA4, GEMMA4_VIT | {"use_clipped_linears": True}),
    "gemma4 31b": VisionModel(
        *("gemma4", "gemma4 31b", "gemma4 31b", GEMMA4, GEMMA4_VIT | {"standardize": True}),
        text_settings={"use_bidirectional_attention": "vision"},
    ),
    "gemma4 12b": VisionModel(
        *("gemma4_unified", "gemma4 12b", "gemma4 12b", GEMMA4_UNIFIED),
        {"patch_size": 4, "mm_embed_dim": 24, "output_proj_dims": 24, "mm_posemb_size": 70},
        {"audio_config": {"audio_embed_dim": 8}},
    ),
    "qwen3vl": VisionModel("qwen3_vl", "qwen3vl", "qwen3vl", QWEN, DEEPSTACK),
    "qwen3vlmoe": VisionModel("qwen3_vl_moe", "qwen3vlmoe", "qwen3vl", QWEN, DEEPSTACK),
    "qwen35": VisionModel("qwen3_5", "qwen35", "qwen35", QWEN, QWEN_VIT),
    "qwen35moe": VisionModel("qwen3_5_moe", "qwen35moe", "qwen35", QWEN, QWEN_VIT),
    "mistral3": VisionModel("mistral3", "mistral3", "mistral3", PIXTRAL, PIXTRAL_VIT | {"hidden_act": "silu"}),
    "mistral small": VisionModel(
        "mistral3", "llama", "mistral small", PIXTRAL, PIXTRAL_VIT, {"multimodal_projector_bias": True}
    ),
}
FIRST_ROLE_TOKEN = 259  # after the tokens of save_tokenizer()


def mmproj_fixture(name):
    return converted.fixture(f"mmproj {VISION_MODELS[name].mmproj}")


def build_vision_model(name):
    case = VISION_MODELS[name]
    text_type, text_settings = (converted.DECODERS | OWN_TEXT_MODELS)[case.text]
    text_config = tiny_config(text_type, vocab_size=converted.VOCABULARY, **text_settings | case.text_settings)
    config = transformers.AutoConfig.for_model(
        case.model_type,
        text_config=text_config.to_dict(),
        vision_config=dict(case.vision_config),
        image_token_id=FIRST_ROLE_TOKEN,
        tie_word_embeddings=getattr(text_config, "tie_word_embeddings", False) and case.text not in OWN_TEXT_MODELS,
        **case.settings,
    )
    model = converted.fill(transformers.AutoModelForImageTextToText.from_config(config, attn_implementation="eager"))
    for tensor_name, bound in model.state_dict().items():
        if tensor_name.endswith(("put_min", "put_max")):  # near enough to clip some values
            bound.copy_((bound + 0.5) * (-1 if tensor_name.endswith("min") else 1))
    if case.text in converted.DECODERS:
        text_model = converted.build_model(case.text)
        model.get_decoder().load_state_dict(text_model.model.state_dict())
        model.lm_head.load_state_dict(text_model.lm_head.state_dict())
    return model


def image_processor_of(name, **changes):
    tower = VISION_MODELS[name].tower
    return getattr(transformers, tower.image_processor)(**tower.preprocessing | changes)


def load_tokenizer(name, folder):
    """The tokenizer of save_tokenizer(), with the tower's control tokens after its own."""
    tokens = VISION_MODELS[name].tower.tokens
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder, pad_token="<|im_end|>")
    tokenizer.add_special_tokens({"additional_special_tokens": list(tokens.values())})
    for role, token in tokens.items():
        vars(tokenizer).update({role: token, f"{role}_id": tokenizer.convert_tokens_to_ids(token)})
    assert tokenizer.image_token_id == FIRST_ROLE_TOKEN
    return tokenizer


def save_vision_model(name, folder):
    build_vision_model(name).save_pretrained(folder)
    save_tokenizer(folder)
    load_tokenizer(name, folder).backend_tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "preprocessor_config.json").write_text(image_processor_of(name).to_json_string())


def as_published(name, folder):
    """Gives a saved folder the names and layouts of the published checkpoints, where transformers saves others."""
    weights = load_file(folder / "model.safetensors")
    if name == "gemma3":
        weights = {key.replace("vision_tower.", "vision_tower.vision_model."): value for key, value in weights.items()}
    elif name == "qwen3vlmoe":
        weights |= {key: value.mT.contiguous() for key, value in weights.items() if ".experts." in key}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def processor_of(name, folder, **preprocessing):
    tower = VISION_MODELS[name].tower
    # The processors of sound and video need packages that the tests lack, so None stands in for them.
    lenient = {"check_argument_for_proper_class": lambda *_: None}
    kind = type(tower.processor.__name__, (tower.processor,), lenient)
    parts = {"image_processor": image_processor_of(name, **preprocessing), "tokenizer": load_tokenizer(name, folder)}
    return kind(**parts | tower.processing)


def noisy_picture(width, height):
    """Coarse blots with fine noise on them, so that both a misplaced patch and a misplaced pixel show."""
    random = np.random.default_rng([width, height])
    blots = Image.fromarray(random.integers(0, 192, (5, 5, 3), np.uint8)).resize((width, height))
    return Image.fromarray(np.asarray(blots) + random.integers(0, 64, (height, width, 3), np.uint8))


def job_and_logits(name, folder, picture_folder, dtype=torch.float32, **preprocessing):
    """A job for runtime/picture_driver.cpp with two pictures, and transformers' logits after their rows."""
    sizes = [(75, 44), (19, 30)]
    pictures = [noisy_picture(*size) for size in sizes]
    paths = [picture_folder / f"{width}x{height}.png" for width, height in sizes]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path)
    text = "See " + " and ".join([VISION_MODELS[name].tower.marker] * len(sizes)) + ". What differs between them?"
    inputs = processor_of(name, folder, **preprocessing)(text=[text], images=[pictures], return_tensors="pt")
    model = build_vision_model(name).to(dtype)
    if model.config.model_type == "gemma4_unified":
        # Left to itself, forward() lets a picture's rows see each other in every layer. The mask that this class makes
        # for generate() is Gemma 4's documented one, which does so only in the layers with a window.
        rows = torch.empty(*inputs["input_ids"].shape, 0, dtype=dtype)
        kinds = inputs["mm_token_type_ids"]
        inputs["attention_mask"] = model.create_masks_for_generate(model.config, rows, None, None, None, kinds)
    with torch.no_grad():
        logits = model(**inputs.to(dtype)).logits[0].float().numpy()
    tokens = inputs["input_ids"][0].tolist()
    job = {"tokens": tokens, "row_token": FIRST_ROLE_TOKEN, "pictures": list(map(str, paths))}
    return job, logits[len(tokens) - tokens[::-1].index(FIRST_ROLE_TOKEN) :]
