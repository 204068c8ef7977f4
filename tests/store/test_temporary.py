"""The temporary folder: nothing stays in it, and a full one is named."""

import errno
import os
import signal
import subprocess
import sys
from functools import partial

import pytest
from store_support import SECRET, holds, running

import cfdb
from cfdb.store import temporary

LEAVE_IDS = f"""
from cfdb.store import temporary
work = temporary.folder()
(work.__enter__() / "rows").write_text({SECRET!r})"""


def test_the_next_run_removes_what_a_killed_one_left_and_nothing_else(shop, temp):
    (temp / "cfdb-mine").mkdir()
    with running(LEAVE_IDS):
        shop.forget("nobody")
        assert holds(temp, SECRET)
    subprocess.run([sys.executable, "-m", "cfdb", "--db", shop.path, "status"], check=True)
    assert [path.name for path in temp.iterdir()] == ["cfdb-mine"]


def test_forget_removes_what_a_killed_run_left(shop, temp):
    shop.status()
    with running(LEAVE_IDS):
        pass
    shop.forget(SECRET)
    assert not list(temp.iterdir())


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_terminated_command_cleans_up(shop, temp, tmp_path, stop):
    os.mkfifo(pipe := tmp_path / "pipe")
    endless = f"SELECT count(*) FROM read_csv('{pipe}'), range(1000000000000)"
    command = [sys.executable, "-m", "cfdb", "--db", shop.path, "sql", endless, "--format=csv"]
    heed = partial(signal.signal, stop, signal.SIG_DFL)  # The tests may be running under nohup.
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed) as process:
        try:
            pipe.write_text("a\n1\n")  # This returns once the query has begun.
            assert list(temp.iterdir())
            process.send_signal(stop)
            assert process.wait(60) == 128 + stop
        finally:
            process.kill()
    assert not list(temp.iterdir())


def test_a_full_temporary_folder_is_named(temp):
    with pytest.raises(cfdb.Error, match=f"no room left in {temp}.*TMPDIR"), temporary.folder():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
