"""Running a page of the manual from top to bottom, in the working folder."""

import doctest
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import duckdb

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# After its prompt, a command goes on through a here-document, or past a backslash.
COMMAND = re.compile(
    r"^\$ (?P<command>[^\n]*<<'?(?P<mark>\w+)'?[^\n]*\n.*?^(?P=mark)$|(?:[^\n]*\\\n)*[^\n]*)\n"
    r"(?P<shown>.*?)(?=^\$ |\Z)",
    re.DOTALL | re.MULTILINE,
)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PORT = re.compile(r"(?<=[: ])800\d\b")
_COMPILING = re.compile("cfdb is compiling for this machine.*\n")
_START_SECONDS = 300


def is_as_shown(printed, shown):
    return doctest.OutputChecker().check_output(shown, printed, FLAGS)


class Reader(ExitStack):
    """Someone who types what a page shows. Leaving the context stops the page's servers."""

    def __init__(self):
        super().__init__()
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._environment = {**os.environ, "PATH": path, "CFDB_DB": "", "HOME": str(Path.cwd())}
        self._environment["XDG_CACHE_HOME"] = os.getenv("XDG_CACHE_HOME", Path.home() / ".cache")
        self._ports, self._names = {}, {}

    def follow(self, language, text):
        getattr(self, f"_follow_{language}")(text)

    def run(self, command):
        """A command's exit status and output. One that ends with & is a server."""
        command = PORT.sub(lambda port: self._free_port(port[0]), command)
        if command.endswith("&"):
            self._serve(command[:-1], int(re.findall(r"\d+", command)[-1]))
            return 0, ""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["bash", "-ec", command], env=self._environment, **streams)
        return done.returncode, _COMPILING.sub("", done.stdout)

    def _follow_console(self, text):
        for step in COMMAND.finditer(text):
            status, printed = self.run(step["command"])
            assert is_as_shown(printed, step["shown"]), f"{step['command']} printed:\n{printed}"
            assert bool(status) == bool(re.search("^Error:", step["shown"], re.MULTILINE))

    def _follow_pycon(self, text):
        examples = doctest.DocTestParser().get_doctest(text, self._names, "page", None, 0)
        result = doctest.DocTestRunner(optionflags=FLAGS).run(examples, clear_globs=False)
        self._names = examples.globs
        assert result.attempted and not result.failed

    def _follow_sql(self, text):
        with duckdb.connect("cfdb.duckdb", read_only=True) as connection:
            assert connection.execute(text).fetchall(), text

    def _follow_python(self, text):
        """A file to save, whose first line names it."""
        path = Path(text.split("\n")[0].removeprefix("# "))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def _free_port(self, shown):
        if shown not in self._ports:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self._ports[shown] = str(probe.getsockname()[1])
        return self._ports[shown]

    def _serve(self, command, port):
        server = subprocess.Popen(["bash", "-c", f"exec {command}"], env=self._environment)
        self.enter_context(server)
        self.callback(server.terminate)
        deadline = time.monotonic() + _START_SECONDS
        while True:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    return
            assert server.poll() is None and time.monotonic() < deadline, command
            time.sleep(0.1)
