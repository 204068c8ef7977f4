"""The cache of compiled kernels, where it is read-only or damaged."""

import os
import tempfile

import numba
import pytest

from cfdb.kernels.compiling import kernel


def double(number):
    return 2 * number


def compilations():
    """How often a new process would compile the kernel."""
    compiled = kernel(double)
    assert compiled(21) == 42
    return sum(compiled._cache_misses.values())


@pytest.fixture
def warm(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [compilations(), compilations()] == [1, 0]
    return tmp_path


def test_a_read_only_cache_is_used(warm, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    # Permissions do not bind root, so the refusals are simulated.
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert compilations() == 0


@pytest.mark.parametrize("damage", [b"", b"\x80\x05half"])
@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_file_is_rebuilt(warm, ending, damage):
    [path] = warm.rglob(f"*.{ending}")
    path.write_bytes(damage)
    assert [compilations(), compilations()] == [1, 0]
