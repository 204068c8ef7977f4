"""The API against its own schema."""

import subprocess
import sys

import pytest

# The schema cannot say which columns, models and combinations a database accepts.
_CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance,negative_data_rejection"
)


def test_generated_requests_get_documented_replies(running, tmp_path):
    pytest.importorskip("schemathesis")
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{running.base_url}/openapi.json"]
    options = [f"--checks={_CHECKS}", "--phases=fuzzing", "--max-examples=15", "--seed=1"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "address",
    [
        "/recommend?user=ed",
        "/recommend?item=E",
        "/similar?item=A",
        "/similar?user=ann&model=people",
        "/trending",
        "/audience?item=D",
        "/explain?user=ann&item=C",
        "/predict?user=ann&item=C",
    ],
)
def test_real_rows_fit_the_schema(running, address):
    schemathesis = pytest.importorskip("schemathesis")
    schema = schemathesis.openapi.from_dict(running.get("/openapi.json").json())
    reply = running.get(address)
    assert reply.json()
    schema[reply.url.path]["GET"].validate_response(reply)
