"""Checks the layout of the sources: a folder includes only folders above it, and none that it must not know."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ORDER = [
    *["base", "formats", "hub", "text", "plan", "media", "models", "convert"],
    *["backends", "cluster", "cache", "engine", "runtime", "service", "api", "library", "server", "cli"],
]

# A folder's rule also holds for its subfolders.
NEVER_INCLUDES = {
    "backends": ["models", "convert"],
    "cluster": ["models", "convert"],
    "cache": ["hub", "text", "models", "convert", "backends"],
    "engine": ["hub", "models", "convert", "backends", "cluster"],
    "runtime": ["hub", "convert", "text/chat", "text/grammar", "text/reply"],
    "service": ["hub", "convert", "backends", "cluster"],
    "api": ["hub", "convert", "backends", "cluster", "cache"],
    "library": ["hub", "convert", "backends", "cluster", "cache", "engine"],
    "server": ["hub", "convert", "backends", "cluster", "cache", "library"],
    "cli": ["backends", "cache", "library"],
    "cli/args": [*ORDER[1:-1], "cli/flags", "cli/commands"],
    "cli/flags": ["cli/commands"],
}

# Only the service renders a conversation and reads a reply, so that no adapter grows a request path of its own.
ONLY_FOR = {
    "text/chat/prompter.h": ["text", "service"],
    "text/reply/reply_reader.h": ["text", "service"],
    "text/grammar/token_filter.h": ["text", "service"],
    "service/stop_filter.h": ["service"],
    "service/generation.h": ["service"],
    "service/job.h": ["service"],
}

INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<((?:' + "|".join(ORDER) + ")/[^>]+)>)")


def lies_in(path: str, folders: list[str]) -> bool:
    return any(path.startswith(folder + "/") for folder in folders)


def may_include(source: str, header: str) -> bool:
    top = source.split("/")[0]
    if not lies_in(header, ORDER[: ORDER.index(top) + 1]) or ".." in header:
        return False
    if header in ONLY_FOR and not lies_in(source, ONLY_FOR[header]):
        return False
    return not any(lies_in(source, [folder]) and lies_in(header, banned) for folder, banned in NEVER_INCLUDES.items())


def violations(root: Path) -> Iterator[str]:
    for path in sorted(path for path in root.rglob("*") if path.suffix in (".h", ".cpp", ".cu")):
        source = path.relative_to(root).as_posix()
        if not lies_in(source, ORDER):
            yield f"{path}: '{source.split('/')[0]}' has no place in the order of folders"
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            include = INCLUDE.match(line)
            if include and not may_include(source, header := include[1] or include[2]):
                yield f"{path}:{number}: {Path(source).parent.as_posix()} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or 0)
