"""The linker must never substitute code from one instruction set's kernels for another's."""

import subprocess


def test_kernels_share_no_code_between_sets(build_folder):
    """The linker keeps one copy of each inline function, which must not be one that the CPU cannot run."""
    objects = list(build_folder.glob("CMakeFiles/samovar_kernels_*.dir/**/*.o"))
    assert objects
    for path in objects:
        isa = path.relative_to(build_folder).parts[1].removeprefix("samovar_kernels_").removesuffix(".dir")
        symbols = subprocess.run(["nm", "--defined-only", path], capture_output=True, text=True, check=True).stdout
        functions = [line for line in symbols.splitlines() if line.split()[-2] in "TW"]
        assert functions
        assert [line for line in functions if f"7samovar{len(isa)}{isa}" not in line] == []
