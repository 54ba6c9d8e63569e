"""Fixtures for the tests that drive the built programs and compare them with independent oracles."""

import functools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.files import MODEL_FILES
from support.gpu import ON_DEVICE, FakeGpu, share_verdicts, software_driver
from support.ranks import MPIRUN

ROOT = Path(__file__).resolve().parent.parent


def fail_if_skipped(report):
    """CI installs and downloads all that the tests need, so a skip there means that something is broken.

    The exception is a feature that the operating system withholds. A skip whose reason says "this system" is allowed.
    """
    if report.skipped and os.environ.get("CI") == "true" and "this system" not in report.longrepr[-1]:
        report.outcome, report.longrepr = "failed", f"With CI=true no test may skip itself. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.fixture(scope="session")
def build_folder():
    """The folder with `samovar` and the test drivers. SAMOVAR_BUILD overrides it."""
    return Path(os.environ.get("SAMOVAR_BUILD", ROOT / "build"))


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip(f"{folder} is missing")
    return folder


@pytest.fixture(autouse=True, scope="session")
def without_gpus():
    """Hides this machine's GPUs, because tests expect to run on the CPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        if any(Path("/dev").glob("dri/renderD*")) or Path("/dev/nvidiactl").exists():
            patch.setenv("VK_ICD_FILENAMES", "none.json")
        yield


@pytest.fixture(scope="session")
def verdicts(tmp_path_factory):
    """The folder in which all tests share the self-check's verdicts, so that each case runs once."""
    return tmp_path_factory.mktemp("verdicts")


@pytest.fixture
def shared_verdicts(verdicts, home):
    share_verdicts(home / "cache", verdicts)


@pytest.fixture
def cuda(shared_verdicts, build_folder, monkeypatch):
    """Puts the emulator in the CUDA driver's place. cuda(devices=2) sets SAMOVAR_EMULATOR_DEVICES, and so on."""
    folder = build_folder.resolve() / "emulator"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("this build has no CUDA back end")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    def set_up(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"SAMOVAR_EMULATOR_{name.upper()}", str(value))

    return set_up


@pytest.fixture(scope="session")
def lavapipe_settings(build_folder):
    if not software_driver() or not (build_folder / "libfake_gpu.so").exists():
        pytest.skip("lavapipe or the Vulkan back end is missing")
    return software_driver()


@pytest.fixture
def lavapipe(lavapipe_settings, shared_verdicts, monkeypatch):
    """Makes Mesa's software device Vulkan0. Programs then fail on any finding of the validation layer."""
    for name, value in lavapipe_settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def proven(lavapipe_settings, verdicts, samovar, tiny, small_model, tmp_path_factory):
    """Has the device proven for the usual models, so that no check adds to their tests' logs or meets their faults."""
    cache = tmp_path_factory.mktemp("cache")
    share_verdicts(cache, verdicts)
    environment = lavapipe_settings | {"XDG_CACHE_HOME": str(cache)}
    for model in (tiny, small_model("llama"), small_model("qwen35moe")):
        samovar("run", "-m", model, "-p", "a", "-n", 1, *ON_DEVICE, env=environment)


@pytest.fixture
def gpu(lavapipe, proven, build_folder, tmp_path, monkeypatch):
    fake = FakeGpu(tmp_path / "gpu", build_folder / "libfake_gpu.so")
    monkeypatch.setenv("FAKE_GPU", str(fake.folder))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fake.folder), prepend=":")
    return fake


@pytest.fixture
def tiles(gpu, monkeypatch):
    """Changes to the newer lavapipe, which has cooperative matrices."""
    sdk = ROOT / ".vulkan"
    drivers = list(sdk.glob("share/vulkan/icd.d/lvp_icd*.json"))
    if not drivers:
        pytest.skip("scripts/vulkan-sdk has not run")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(drivers[0]))
    monkeypatch.setenv("VK_LAYER_PATH", str(sdk / "share/vulkan/explicit_layer.d"))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{gpu.folder}:{sdk / 'lib'}")


@pytest.fixture(scope="session")
def mpirun(build_folder):
    """The mpirun command, as a list of arguments. Skips the test if the build has no MPI."""
    if "libmpi" not in subprocess.check_output(["readelf", "-d", build_folder / "samovar"], text=True):
        pytest.skip("this build has no MPI")
    return MPIRUN


@pytest.fixture(scope="session")
def download():
    """download(repository, *files) gives a folder of the Hugging Face cache, or skips the test.

    The files are named, since not every mirror can list a repository.
    """
    import huggingface_hub

    def fetch(repository, *files):
        try:
            paths = [Path(huggingface_hub.hf_hub_download(repository, name)) for name in files]
        except Exception as error:  # the client raises its HTTP library's errors as well as its own
            pytest.skip(f"{repository} cannot be downloaded: {error}")
        return paths[0].parent

    return fetch


@pytest.fixture(scope="session")
def smollm2(download):
    return download("HuggingFaceTB/SmolLM2-135M-Instruct", *MODEL_FILES)


@pytest.fixture(scope="session")
def smolvlm(download):
    from support.pictures import SMOLVLM, SMOLVLM_FILES

    return download(SMOLVLM, *SMOLVLM_FILES)


@pytest.fixture(scope="session")
def minilm(download):
    files = ("config.json", "model.safetensors", "modules.json", "1_Pooling/config.json", "sentence_bert_config.json")
    tokenizer = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
    return download("sentence-transformers/all-MiniLM-L6-v2", *files, *tokenizer)


@pytest.fixture(scope="session")
def prose():
    """Half a megabyte of English that every Python has: its own reference manual."""
    from pydoc_data.topics import topics

    return "\n".join(" ".join(text.split()) for _, text in sorted(topics.items()))


@pytest.fixture(scope="session")
def samovar(build_folder):
    """samovar(*words, stdin="") runs the program, and by default expects it to succeed."""

    def run(*words, stdin="", check=True, env=None):
        command = [build_folder / "samovar", *map(str, words)]
        environment = os.environ | (env or {})
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment, timeout=600)
        assert not check or result.returncode == 0, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def logits(build_folder):
    """logits(model, tokens, vocabulary, **job) gives logits of shape [way, position, token].

    A way is one method of evaluating the tokens: see runtime/logits_driver.cpp.
    """

    def run(model, tokens, vocabulary, **job):
        job |= {"model": str(model), "tokens": list(map(int, tokens))}
        result = subprocess.run(
            [build_folder / "logits_driver"],
            input=json.dumps(job).encode(),
            capture_output=True,
        )
        assert result.returncode == 0, result.stderr
        return np.frombuffer(result.stdout, np.float32).reshape(len(job.get("ways", "1")), -1, vocabulary)

    return run


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder with a random Llama of 300 tokens and 512 positions."""
    from support.checkpoints import save_tiny

    folder = tmp_path_factory.mktemp("tiny")
    save_tiny("llama", folder)
    return folder


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """small_model(family) gives a model with a token for each byte, random weights, and a long context."""
    folder = tmp_path_factory.mktemp("small")

    @functools.cache
    def make(family="dense", seed=1):
        if family == "dense":
            from support.scripted_model import write_scripted_model

            write_scripted_model(folder / f"dense-{seed}.gguf", {}, noise_seed=seed)
            return folder / f"dense-{seed}.gguf"
        from support.checkpoints import save_tiny
        from support.families import variant

        model_type, settings = variant(family, max_position_embeddings=65536)
        save_tiny(model_type, folder / family, **settings)
        return folder / family

    return make


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Redirects the user's config and cache folders, which hold the cache key and the weights' hashes."""
    for name in ("config", "cache"):
        monkeypatch.setenv(f"XDG_{name.upper()}_HOME", str(tmp_path / "home" / name))
    return tmp_path / "home"


@pytest.fixture
def cache_dir(tmp_path, home):
    return tmp_path / "kept"


@pytest.fixture(scope="session")
def tiny_gguf(tiny):
    from support.checkpoints import convert_to_gguf

    return convert_to_gguf(tiny, tiny.parent / "tiny.gguf")


@pytest.fixture(scope="session")
def vision_folder(tmp_path_factory):
    """vision_folder(name) gives a folder with that model of support/vision_models.py. Tests share it."""
    from support.vision_models import save_vision_model

    @functools.cache
    def save(name):
        folder = tmp_path_factory.mktemp("vision")
        save_vision_model(name, folder)
        return folder

    return save
