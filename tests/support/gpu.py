"""Mesa's software Vulkan device (lavapipe), both as it is and disguised as a GPU."""

from pathlib import Path

ON_DEVICE = ["--device", "Vulkan0"]


def software_driver():
    """The environment that makes lavapipe the only driver, with validation on. Empty if lavapipe is missing."""
    files = ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")))
    return {"VK_ICD_FILENAMES": files, "SAMOVAR_VULKAN_VALIDATION": "1"} if files else {}


class FakeGpu:
    """Controls the fake Vulkan library of backends/vulkan/fake_gpu.cpp, through the files in `folder`."""

    def __init__(self, folder, library):
        self.folder = folder
        folder.mkdir()
        (folder / "libvulkan.so").symlink_to(library)

    def set(self, **settings):
        for name, value in settings.items():
            if value is None:
                (self.folder / name).unlink()
            else:
                (self.folder / name).write_text(str(value))

    def take_calls(self):
        calls = (self.folder / "calls").read_text()
        self.set(calls="")
        return calls
