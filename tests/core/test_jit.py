import os
import shutil
import subprocess
import sys
from pathlib import Path

import bellmark

COMPILING = "Compiling for this machine. "


def run_copy(folder, **environment):
    code = "from bellmark.core.outer import outer; print(outer())"
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"} | environment
    finished = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    return finished.stdout, finished.stderr


def copy_with_kernels(folder, answer):
    core = folder / "bellmark/core"
    if not core.exists():
        shutil.copytree(Path(bellmark.__file__).parent, core.parent, ignore=shutil.ignore_patterns("__pycache__"))
    head = "from bellmark.core.jit import kernel\n"
    (core / "inner.py").write_text(f"{head}@kernel\ndef inner():\n    return {answer}\n")
    (core / "outer.py").write_text(
        f"{head}from bellmark.core.inner import inner\n@kernel\ndef outer():\n    return inner()\n"
    )
    return core


def test_a_change_in_a_called_kernel_is_noticed(tmp_path):
    for answer in (1, 2):
        copy_with_kernels(tmp_path, answer)
        assert run_copy(tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == (
            f"{answer}\n",
            COMPILING + "Later runs skip this.\n",
        )
    assert run_copy(tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == ("2\n", "")


def test_it_works_with_nowhere_to_write(tmp_path):
    blocked = copy_with_kernels(tmp_path, 3) / "__pycache__"
    blocked.write_text("a file, so that not even root can make a folder here")
    found = run_copy(tmp_path, NUMBA_CACHE_DIR="", XDG_CACHE_HOME=str(blocked), HOME=str(blocked))
    assert found == ("3\n", COMPILING + "Set NUMBA_CACHE_DIR to keep the result.\n")
