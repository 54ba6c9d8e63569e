"""Checks that each folder of the sources includes only folders above it, and none that it must not know."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ORDER = [
    *["base", "formats", "hub", "text", "plan", "models", "convert"],
    *["backends", "cluster", "cache", "engine", "library", "server", "cli"],
]
NEVER_KNOWS = {
    "backends": {"models", "convert"},
    "cluster": {"models", "convert"},
    "cache": {"hub", "text", "models", "convert", "backends"},
    "library": {"hub", "backends", "cache"},
    "server": {"backends", "cache", "library"},
    "cli": {"backends", "cache", "library"},
}


def violations(root: Path) -> Iterator[str]:
    for path in sorted(path for path in root.rglob("*") if path.suffix in (".h", ".cpp")):
        folder = path.relative_to(root).parts[0]
        if folder not in ORDER:
            yield f"{path}: '{folder}' has no place in the order of folders"
            continue
        allowed = set(ORDER[: ORDER.index(folder) + 1]) - NEVER_KNOWS.get(folder, set())
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            include = re.match(r'\s*#\s*include\s*(?:"([^"/]+)|<(' + "|".join(ORDER) + ")/)", line)
            if include and (target := include[1] or include[2]) not in allowed:
                yield f"{path}:{number}: {folder} may not include {target}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or 0)
