"""The .deb, unpacked into a folder. Nothing is installed on this system."""

import re
import shlex
import shutil
from types import SimpleNamespace

import pytest
from support.scripted_model import write_scripted_model
from support.serving import Server

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs Debian's tools")


@pytest.fixture(scope="module")
def package(run, build_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", build_folder / "CPackConfig.cmake", "-B", folder)
    [file] = folder.glob("samovar_*.deb")
    run("dpkg-deb", "--raw-extract", file, folder / "root")
    return SimpleNamespace(file=file, root=folder / "root")


def test_files_lie_where_debian_looks_and_only_root_may_change_them(run, package):
    entries = [line.split() for line in run("dpkg-deb", "--contents", package.file).splitlines()]
    assert {entry[1] for entry in entries} == {"root/root"}
    assert {entry[0] for entry in entries} == {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"}
    assert {entry[5] for entry in entries} >= {
        "./etc/default/samovar",
        "./usr/bin/samovar",
        "./usr/include/samovar.h",
        "./usr/lib/systemd/system/samovar.service",
        "./usr/share/bash-completion/completions/samovar",
        "./usr/share/doc/samovar/KaTeX-licence",
        "./usr/share/doc/samovar/Prism-licence",
        "./usr/share/doc/samovar/copyright",
        "./usr/share/doc/samovar/markdown-it-licence",
        "./usr/share/man/man1/samovar.1.gz",
        "./usr/share/zsh/vendor-completions/_samovar",
    }
    for script in ("postinst", "prerm", "postrm"):
        assert (package.root / "DEBIAN" / script).stat().st_mode & 0o777 == 0o755


def test_it_depends_on_the_package_of_each_library_that_it_loads(run, package):
    depends = {entry.split()[0] for entry in run("dpkg-deb", "--field", package.file, "Depends").split(",")}
    binaries = [package.root / "usr/bin/samovar", *package.root.rglob("libsamovar.so.1")]
    needed = set(re.findall(r"NEEDED.*\[(.+)\]", run("readelf", "--dynamic", *binaries)))
    architecture = run("dpkg", "--print-architecture").strip()
    owners = run("dpkg-query", "--search", *(f"*/{name}" for name in needed))
    libraries = set(re.findall(rf"^([^ :]+):{architecture}:", owners, re.M))
    assert "libc6" in libraries
    # A dependency may be a virtual package such as libspdlog1.10-fmt9, which libspdlog1.10 provides.
    assert {re.sub(r"-fmt\d+$", "", name) for name in depends} == libraries | {"adduser", "ca-certificates"}


def service_flags(package, line_start=""):
    settings = (package.root / "etc/default/samovar").read_text()
    return shlex.split(re.search(rf'^{line_start}SAMOVAR_FLAGS="(.*)"$', settings, re.M)[1])


def test_the_service_command_line_starts_a_server(package, tmp_path):
    unit = (package.root / "usr/lib/systemd/system/samovar.service").read_text()
    assert "\nExecStart=/usr/bin/samovar serve $SAMOVAR_FLAGS\n" in unit
    flags = service_flags(package)
    assert flags[0] == "-hf"
    write_scripted_model(tmp_path / "model.gguf", {})
    words = ["-m", tmp_path / "model.gguf", "-c", 512, *flags[2:]]
    server = Server(package.root / "usr/bin/samovar", words, tmp_path / "log")
    try:
        assert server.chat()["choices"][0]["message"]["content"] == "xxxx"
    finally:
        server.stop()


def test_the_service_writes_its_disk_cache_only_where_it_may_and_a_purge_looks(package, tmp_path):
    """Recreates the service's paths in a temporary folder that stands in for /."""
    unit = (package.root / "usr/lib/systemd/system/samovar.service").read_text()
    assert {"StateDirectory=samovar", "CacheDirectory=samovar"} <= set(unit.splitlines())
    root = tmp_path / "root"
    home = re.search(r"--home /(\S+)", (package.root / "DEBIAN/postinst").read_text())[1]
    assert home == "var/lib/samovar"
    variables = re.findall(r"^Environment=(\w+)=%C(\S+)$", unit, re.M)
    env = {"HOME": str(root / home), "XDG_CONFIG_HOME": ""} | {name: f"{root}/var/cache{to}" for name, to in variables}
    flags = service_flags(package, "#")
    cache = root / flags[flags.index("--cache-dir") + 1].lstrip("/")
    write_scripted_model(tmp_path / "model.gguf", {})
    words = ["-m", tmp_path / "model.gguf", "-c", 512, "--cache-dir", cache]
    server = Server(package.root / "usr/bin/samovar", words, tmp_path / "log", env)
    try:
        server.chat()
    finally:
        server.stop()

    written = [path for path in root.rglob("*") if path.is_file()]
    assert root / home / ".config/samovar/cache.key" in written
    assert any(path.is_relative_to(cache) for path in written)
    purged = re.search(r"rm -rf (.+)", (package.root / "DEBIAN/postrm").read_text())[1].split()
    assert [path for path in written if not any(path.is_relative_to(root / top[1:]) for top in purged)] == []
