"""A short trial of each benchmark that the manual names."""

import re
import shutil
import subprocess
import sys

import pytest
from manual import PAGES, ROOT, blocks

# Each benchmark, with arguments that make it short.
TRIALS = {
    "benchmarks.speed": "long_ids --shrink 200 --work {folder}",
    "benchmarks.experiments": "rotation",
    "benchmarks.live": "--seconds 1",
    "benchmarks.quality": "events --budget 0 --data {data}",
    "benchmarks.tasks": "new --tune 0 --data {data}",
}
SHELL_LINES = [
    line for page in PAGES for _, text in blocks(page, "sh") for line in text.splitlines()
]


def test_other_commands_are_installs_and_benchmarks():
    """`.ci/run` installs the package and runs the README's two commands."""
    known = rf"python3 -m venv |pip install |python -m ({'|'.join(TRIALS)})\b"
    assert [line for line in SHELL_LINES if not re.match(known, line)] == []


@pytest.mark.parametrize("module", TRIALS)
def test_each_benchmark_prints_its_ratios(module, shared_data, tmp_path):
    pytest.importorskip("similaripy")
    if module == "benchmarks.live" and not shutil.which("wrk"):
        pytest.skip("needs wrk")
    shown = next(line for line in SHELL_LINES if line.startswith(f"python -m {module}"))
    arguments = [
        *shown.partition("#")[0].split()[1:],
        *TRIALS[module].format(folder=tmp_path, data=shared_data).split(),
    ]
    printed = subprocess.check_output([sys.executable, *arguments], cwd=ROOT, text=True)
    assert re.search(r"\d\.\d\d×", printed)
