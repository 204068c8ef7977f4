"""The catalogue."""

import logging
from datetime import datetime

import pandas as pd
import pytest
from ingest_support import Folder

from cfdb import Error
from cfdb.ingest import load_items

CATALOGUE = """\
Name;ID;Price;stock;AVAILABLE;zip;on sale;added;position
"Nuts; salted";007;1.234,50 €;3;Yes;01234;true;31.01.2024;n/a
;7;n/a;;0;98765;FALSE;01.02.2024;top
"""


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_columns_get_the_type_that_all_their_values_have(folder):
    summary = folder.load_items(CATALOGUE)
    assert summary.columns == {"item": "ID", "title": "Name"}
    assert summary.types == {
        "Price": "DOUBLE",
        "stock": "BIGINT",
        "available": "BOOLEAN",
        "zip": "VARCHAR",
        "on sale": "BOOLEAN",
        "added": "TIMESTAMP",
        "position": "VARCHAR",
    }
    assert folder.query("FROM items") == [
        ("007", "Nuts; salted", 1234.5, 3, True, "01234", True, datetime(2024, 1, 31), "n/a"),
        ("7", None, None, None, False, "98765", False, datetime(2024, 2, 1), "top"),
    ]


def test_a_load_replaces_the_catalogue_and_an_ids_last_row_wins(folder):
    folder.load_items(CATALOGUE)
    summary = folder.load_items("sku,available\nA,no\n,yes\nB,\nA,yes\n")
    assert (summary.read, summary.items, summary.merged, summary.skipped) == (4, 2, 1, 1)
    assert folder.query("FROM items") == [("A", None, True), ("B", None, None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sku,Available\nA,yes\nB,soon\n", 'line 3: "soon" in column "Available" is neither'),
        ("sku,title\n", "no items"),
        ("id,product\n1,Nuts\n", '"id", "product" could each be the item'),
        ("sku,title\nA,Nuts, salted\nB,Tea\n", "line 2: the row has 3 fields"),
    ],
)
def test_a_refused_catalogue_leaves_the_old_one(folder, content, message):
    folder.load_items("sku\nold\n")
    with pytest.raises(Error, match=message):
        folder.load_items(content)
    assert folder.query("FROM items") == [("old", None)]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(("2.5", "ask"), '"ask" is not a number'), (("1/2/2024", "1/3/2024"), "--date-order")],
)
def test_a_doubtful_column_stays_text_and_says_why(folder, caplog, cells, cause):
    with caplog.at_level(logging.INFO, "cfdb"):
        folder.load_items("sku,x\nA,{}\nB,{}\n".format(*cells))
    assert folder.query("SELECT x FROM items") == [(cell,) for cell in cells]
    assert cause in caplog.text


def test_no_column_is_lost_to_its_name(folder):
    content = 'code,name,item_id,title,"a""b",A"B,\nA,Nuts,1,2,3,4,5\n'
    summary = folder.load_items(content, item="code", title="name")
    assert list(summary.types) == ["item_id_2", "title_2", 'a"b', 'A"B_2', "column7"]
    assert folder.query("FROM items") == [("A", "Nuts", 1, 2, 3, 4, 5)]


def test_a_frame_keeps_its_types(folder):
    frame = pd.DataFrame({"id": [1.0], "tags": [["a", "b"]], "price": [2.5], "available": [0.0]})
    load_items(folder.file, frame)
    assert folder.query("FROM items") == [("1", None, ["a", "b"], 2.5, False)]


def test_several_files_are_joined_by_column_name(folder):
    first = folder.write("sku,price\nA,2\n", "a.csv")
    second = folder.write("PRICE,sku,available\n2.5,B,no\n", "b.csv")
    load_items(folder.file, [first, second])
    assert folder.query("FROM items") == [("A", None, 2, None), ("B", None, 2.5, False)]
