"""Lays the files of the repository o/r out as llama.cpp and LM Studio do, and gives their paths."""

import json

from hub.mock_hub import checksum


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def as_llama_cpp(client, files):
    client.environment["LLAMA_CACHE"] = str(client.home / "llama")
    folder, commit = client.home / "llama/models--o--r", "c" * 40
    write(folder / "refs/main", commit.encode())
    links = [folder / "snapshots" / commit / path for path in files]
    for link, (path, content) in zip(links, files.items(), strict=True):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(write(folder / "blobs" / checksum(path, content), content))
    return links


def as_flat_llama_cpp(client, files):
    folder = client.home / ".cache/llama.cpp"
    write(folder / "manifest=o=r=latest.json", json.dumps({"ggufFile": {"rfilename": min(files)}}).encode())
    return [write(folder / f"o/r/{path}".replace("/", "_"), content) for path, content in files.items()]


def as_lm_studio(client, files):
    return [write(client.home / ".lmstudio/models/o/r" / path, content) for path, content in files.items()]
