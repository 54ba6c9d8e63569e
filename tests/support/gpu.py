"""Mesa's software device, as it is and passing for a GPU."""

from pathlib import Path

ON_DEVICE = ["--device", "Vulkan0"]


def software_driver():
    """The variables that leave lavapipe the only driver, under the validation layer. Nothing if it is missing."""
    files = ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")))
    return {"VK_ICD_FILENAMES": files, "SAMOVAR_VULKAN_VALIDATION": "1"} if files else {}


class FakeGpu:
    """See backends/vulkan/fake_gpu.cpp."""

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
