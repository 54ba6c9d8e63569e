"""Each vision model against transformers in f32, from the pixels of two pictures to the logits after them."""

import json
import shutil
import subprocess

import gguf
import numpy as np
import pytest
import torch
from support.checkpoints import deviation
from support.converted import VOCABULARY, edited, fixture
from support.vision_models import FIRST_ROLE_TOKEN, VISION_MODELS, as_published, job_and_logits, mmproj_fixture

ONE_OF_EACH_TOWER = ["smolvlm", "gemma3", "gemma4 e2b", "gemma4 31b", "gemma4 12b", "qwen3vl", "qwen35", "mistral3"]


@pytest.fixture(scope="module")
def run_driver(build_folder):
    def run(job, model, **more):
        job = job | {"model": model} | ({} if more.get("backend") == "reference" else {"cache": "f32"}) | more
        command = [build_folder / "picture_driver"]
        result = subprocess.run(command, input=json.dumps(job, default=str).encode(), capture_output=True)
        assert result.returncode == 0, result.stderr
        return np.frombuffer(result.stdout, np.float32).reshape(-1, VOCABULARY)

    return run


@pytest.fixture(scope="module")
def oracle(vision_folder, tmp_path_factory):
    answers = {}

    def ask(name):
        if name not in answers:
            answers[name] = job_and_logits(name, vision_folder(name), tmp_path_factory.mktemp("pictures"))
        return answers[name]

    return ask


@pytest.fixture(scope="module")
def run_converted(run_driver, oracle):
    """Runs the files that llama.cpp's converter made, with `mmproj` in place of its own if that is given."""

    def run(name, mmproj=None, **more):
        case = VISION_MODELS[name]
        more |= case.tower.limits | {"projector": mmproj or mmproj_fixture(name)}
        return run_driver(oracle(name)[0], fixture(case.text), **more)

    return run


@pytest.mark.parametrize("name", VISION_MODELS)
def test_a_folder_matches_transformers(name, vision_folder, oracle, run_driver):
    job, expected = oracle(name)
    for backend in ("reference", "cpu"):
        assert deviation(run_driver(job, vision_folder(name), backend=backend), expected) < 1e-4


@pytest.mark.parametrize("name", VISION_MODELS)
def test_the_files_of_llama_cpps_converter_match_transformers(name, oracle, run_converted, tmp_path):
    def widen(tensors):
        tensors |= {key: values.astype(np.float32) for key, values in tensors.items()}

    assert deviation(run_converted(name, backend="reference"), oracle(name)[1]) < 1e-4
    in_f32 = edited(mmproj_fixture(name), tmp_path / "f32.gguf", tensors=widen)
    assert deviation(run_converted(name, in_f32), oracle(name)[1]) < 1e-4


@pytest.mark.parametrize("name", ONE_OF_EACH_TOWER)
def test_an_f16_tower_on_the_cpu_is_nearer_than_transformers_in_f16(
    name, vision_folder, oracle, run_converted, tmp_path
):
    """The CPU multiplies such a tower's matrices in 16-bit integers."""
    exact = oracle(name)[1]
    _, in_f16 = job_and_logits(name, vision_folder(name), tmp_path, torch.float16)
    assert deviation(run_converted(name), exact) < deviation(in_f16, exact) < 0.1


@pytest.mark.parametrize("name", VISION_MODELS)
def test_the_files_of_samovar_convert_match_transformers(name, vision_folder, oracle, run_driver, samovar, tmp_path):
    log = samovar("convert", "-m", vision_folder(name), "-o", tmp_path / "m.gguf", "--type", "f32").stderr
    assert "images" not in log
    job, expected = oracle(name)
    assert deviation(run_driver(job, tmp_path / "m.gguf", projector=tmp_path / "mmproj-m.gguf"), expected) < 1e-4


@pytest.mark.parametrize("name", [*ONE_OF_EACH_TOWER, "mistral small"])
def test_samovar_convert_writes_the_mmproj_file_that_llama_cpps_converter_does(name, vision_folder, samovar, tmp_path):
    samovar("convert", "-m", vision_folder(name), "-o", tmp_path / "m.gguf", "--type", "q8_0")
    ours, theirs = gguf.GGUFReader(tmp_path / "mmproj-m.gguf"), gguf.GGUFReader(mmproj_fixture(name))
    expected = {tensor.name: tensor.data for tensor in theirs.tensors if not tensor.name.startswith("mm.a.")}
    if "mistral" in name:  # llama.cpp needs this row of the embedding, though its converter misses it in such a folder
        table = next(
            tensor
            for tensor in gguf.GGUFReader(fixture(VISION_MODELS[name].text)).tensors
            if tensor.name == "token_embd.weight"
        )
        expected["v.token_embd.img_break"] = table.data[FIRST_ROLE_TOKEN + 1]
    assert {tensor.name for tensor in ours.tensors} == expected.keys()
    for tensor in ours.tensors:
        assert np.array_equal(tensor.data, expected[tensor.name]), tensor.name
    for key, field in theirs.fields.items():
        if key.startswith("clip.") and "audio" not in key:
            own = ours.fields[key.replace("vision.projector_type", "projector_type")]
            assert (own.types, own.contents()) == (field.types, field.contents()), key


@pytest.mark.parametrize("name", ["gemma3", "qwen3vlmoe"])
def test_a_folder_as_published_matches_transformers(name, vision_folder, oracle, run_driver, tmp_path):
    folder = shutil.copytree(vision_folder(name), tmp_path / "published")
    as_published(name, folder)
    preprocessing = json.loads((folder / "preprocessor_config.json").read_text())
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": preprocessing}))
    (folder / "preprocessor_config.json").unlink()
    job, expected = oracle(name)
    assert deviation(run_driver(job, folder), expected) < 1e-4


def test_smolvlm_with_few_rows_does_not_split_pictures(vision_folder, run_driver, tmp_path):
    folder = vision_folder("smolvlm")
    job, expected = job_and_logits("smolvlm", folder, tmp_path, do_image_splitting=False)
    assert deviation(run_driver(job, folder, max_rows=7), expected) < 1e-4


@pytest.mark.parametrize("name", ["smolvlm", "gemma3"])
def test_an_older_mmproj_file_with_swapped_names_matches_transformers(name, oracle, run_converted, tmp_path):
    def swap(tensors):
        for up in [key for key in tensors if ".ffn_up." in key]:
            down = up.replace("ffn_up", "ffn_down")
            tensors[up], tensors[down] = tensors[down], tensors[up]

    older = edited(mmproj_fixture(name), tmp_path / "older.gguf", tensors=swap)
    assert deviation(run_converted(name, older, backend="reference"), oracle(name)[1]) < 1e-4


@pytest.mark.parametrize("kind", [gguf.GGMLQuantizationType.BF16, gguf.GGMLQuantizationType.Q8_0])
@pytest.mark.parametrize("name", ["smolvlm", "gemma3", "gemma4 31b"])
def test_an_mmproj_file_of_another_type_has_the_weights_that_the_gguf_package_reads(
    name, kind, run_converted, tmp_path
):
    def stored_as(store):
        def edit(tensors):
            for key, values in tensors.items():
                if values.ndim in (2, 3) and values.shape[-1] % 32 == 0:
                    tensors[key] = store(gguf.quantize(values.astype(np.float32) * 1.01, kind))

        return edit

    narrow = edited(mmproj_fixture(name), tmp_path / "narrow.gguf", tensors=stored_as(lambda data: (data, kind)))
    wide = edited(
        mmproj_fixture(name), tmp_path / "wide.gguf", tensors=stored_as(lambda data: gguf.dequantize(data, kind))
    )
    expected = run_converted(name, wide, backend="reference")
    assert deviation(run_converted(name, narrow, backend="reference"), expected) < 1e-4


@pytest.mark.parametrize("name", [name for name in ONE_OF_EACH_TOWER if name != "gemma4 31b"])
@pytest.mark.parametrize(("api", "device"), [("cuda", "CUDA0"), ("lavapipe", "Vulkan0")])
def test_a_gpu_matches_transformers(api, device, name, vision_folder, oracle, run_driver, request):
    request.getfixturevalue(api)
    job, expected = oracle(name)
    assert deviation(run_driver(job, vision_folder(name), device=device), expected) < 1e-4


@pytest.mark.parametrize("name", ONE_OF_EACH_TOWER)
def test_cached_and_batched_pictures_give_the_same_bits(name, vision_folder, oracle, run_driver):
    ways = ["cold", "cached", "encoded", "mixed batch"]
    cold, *others = np.split(run_driver(oracle(name)[0], vision_folder(name), cache="f16", ways=ways), len(ways))
    assert [other.tobytes() for other in others] == [cold.tobytes()] * len(others)


@pytest.mark.parametrize(
    ("name", "drafter"), [("qwen35", "qwen35 mtp"), ("gemma4 e2b", "gemma4 e2b mtp"), ("qwen3vl", "qwen3vl")]
)
def test_drafts_after_a_picture_change_no_token(name, drafter, oracle, samovar):
    picture = oracle(name)[0]["pictures"][0]
    command = ["run", "-m", fixture(name), "--mmproj", mmproj_fixture(name), "--image", picture, "-p", "It is"]
    command += ["-n", 40, "--ignore-eos", "--temp", 0, "--image-max-tokens", 70, "-v"]
    drafted = samovar(*command, "-md", fixture(drafter))
    assert "draft tokens accepted" in drafted.stderr
    assert drafted.stdout == samovar(*command, "--spec-type", "none").stdout
