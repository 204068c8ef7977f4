"""The manual's examples, run as they are written."""

import doctest
import json
import os
import re
import runpy
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

import duckdb
import pandas as pd
import pytest

import cfdb
from cfdb.settings import DECLARED, MODEL_METRICS, PARAMETERS

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shell(script, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "CFDB_DB": "", **environment}
    return subprocess.check_output(["bash", "-ec", script], env=environment, text=True)


@pytest.fixture
def demo(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    cli("cfdb-demo.duckdb", "demo")
    return cfdb.connect("cfdb-demo.duckdb")


def test_the_command_reference_is_current():
    assert (DOCS / "cli.md").read_text() == runpy.run_path(DOCS / "write_cli.py")["reference"]()


def test_every_method_setting_and_default_is_documented():
    python, models, metrics = (
        (DOCS / f"{n}.md").read_text() for n in ("python", "models", "metrics")
    )
    for owner in (cfdb.Database, cfdb.Recommender):
        methods = [
            name for name, value in vars(owner).items() if callable(value) and name[0] != "_"
        ]
        assert [name for name in methods if f"`{name}(" not in python] == []
    assert [
        name for name in DECLARED if name not in PARAMETERS and f"| `{name}` |" not in models
    ] == []
    for name, metric in MODEL_METRICS.items():
        if metric.prepare:
            defaults = ", ".join(f"{key} {value}" for key, value in metric.defaults.items())
            assert re.search(rf"^\| `{name}` \|.*\| {defaults} ?\|$", metrics, re.MULTILINE), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w/.]+\.md)#?([\w-]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda page: page.name
)
def test_python_examples_print_what_they_show(page, demo):
    examples = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {}, page.name, None, 0
    )
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0


def test_the_analysts_queries_find_rows(demo):
    demo.store_recommendations()
    with duckdb.connect(demo.path, read_only=True) as connection:
        for query in blocks(DOCS / "sql.md", "sql"):
            assert connection.execute(query).fetchall(), query


def test_the_commands_for_models_leave_the_default(demo):
    shell(blocks(DOCS / "models.md", "sh")[0], CFDB_DB=str(demo.path))
    assert list(demo.status().model) == ["default"]


def test_the_readmes_commands_run_on_movielens(shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ratings.csv", "movies.csv"):
        Path(name).symlink_to(shared_data / "ml-latest-small" / name)
    printed = shell(
        blocks(ROOT / "README.md", "sh")[1].replace("cfdb tune", "cfdb tune --budget 3")
    )
    assert re.search(r"1 +1 +2918 .* Ferris Bueller", printed)
    assert list(cfdb.connect().status().model) == ["default", "tuned"]


def test_the_shop_recipe(shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sales.csv.gz").symlink_to(shared_data / "online-retail" / "online-retail.csv.gz")
    sales = pd.read_csv("sales.csv.gz", dtype=str)
    stock = sales.groupby("StockCode").Description.first().rename("title").rename_axis("sku")
    stock = stock.reset_index().assign(available=lambda rows: ~rows.sku.str.endswith("3"))
    stock.to_csv("stock.csv", index=False)
    nightly, baskets = blocks(DOCS / "recipes.md", "sh")

    shell(nightly)
    lists = pd.read_csv("tonight.csv", dtype=str)
    assert lists.groupby("user_id").size().to_dict() == dict.fromkeys(sales.CustomerID.dropna(), 5)
    assert not lists.item_id.str.endswith("3").any()
    bought = sales.rename(columns={"CustomerID": "user_id", "StockCode": "item_id"})
    assert lists.merge(bought).empty
    # The Regency cake stand goes with the Regency teacups.
    assert "REGENCY TEACUP" in shell(baskets).splitlines()[6]


def test_every_worker_of_the_web_application_reloads_after_a_refresh(demo):
    pytest.importorskip("gunicorn")
    Path("app.py").write_text(blocks(DOCS / "recipes.md", "python")[0])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [
            sys.executable,
            "-m",
            "gunicorn",
            "-w2",
            f"-bfd://{listener.fileno()}",
            "app:app",
        ]
        environment = {**os.environ, "CFDB_DB": str(demo.path), "HOME": str(demo.path.parent)}
        server = subprocess.Popen(command, pass_fds=[listener.fileno()], env=environment)

    def is_current():
        expected = demo.recommend(1).drop(columns="rank").to_dict("records")
        return all(
            json.load(urlopen(f"{url}/recommend/1", timeout=60)) == expected for _ in range(40)
        )

    try:
        assert is_current()
        assert urlopen(Request(f"{url}/rate/1/188/5", method="POST")).status == 204
        demo.refresh(k=5)
        assert any(is_current() or time.sleep(1) for _ in range(60))
    finally:
        server.terminate()
        server.wait()
