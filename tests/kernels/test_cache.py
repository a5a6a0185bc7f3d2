"""Compiled code is reused only while it is whole and current."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import skdebias

RUN = """
import numpy as np
from _kernels.grouping import reduce_groups
reduce_groups(np.ones(2), np.arange(2), np.array([0, 2]), 0, out := np.zeros(1))
print(out[0], "loaded" if reduce_groups.stats.cache_hits else "compiled")
"""


def runner(folder):
    source = Path(skdebias.__file__).with_name("_kernels")
    shutil.copytree(source, folder / "_kernels", ignore=lambda *_: ["__pycache__"])

    def run(before="", **variables):
        env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | variables
        options = {"cwd": folder, "env": env, "capture_output": True, "text": True}
        done = subprocess.run([sys.executable, "-c", before + RUN], check=False, **options)
        return done.stdout.strip() or done.stderr

    return run


def test_damaged_or_stale_code_is_compiled_afresh(tmp_path):
    run = runner(tmp_path)
    assert run() == "2.0 compiled"
    index, code = (next(tmp_path.rglob(f"*.{suffix}")) for suffix in ("nbi", "nbc"))
    content = bytearray(code.read_bytes())
    content[len(content) // 3] ^= 1
    simd = tmp_path / "_kernels" / "simd.py"
    for file, changed in (code, content), (index, b"\x80"), (simd, simd.read_bytes() + b"\n"):
        file.write_bytes(changed)
        assert run() == "2.0 compiled"
    assert run() == "2.0 loaded"


def test_disabling_the_compiler_gets_a_clear_error(tmp_path):
    assert "cannot run under NUMBA_DISABLE_JIT" in runner(tmp_path)(NUMBA_DISABLE_JIT="1")


def test_kernels_compile_by_the_public_route_if_a_private_name_is_gone(tmp_path):
    run, gone = runner(tmp_path), "import numba; del numba.core.codegen.JITCodeLibrary"
    assert [run(), run(gone), run(gone)] == ["2.0 compiled", "2.0 compiled", "2.0 loaded"]


def test_only_one_file_imports_numbas_private_modules():
    files = Path(skdebias.__file__).parent.rglob("*.py")
    assert [f.name for f in files if "numba.core" in f.read_text("utf-8")] == ["internals.py"]
