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
    summary = folder.load_items("sku,available\nA,no\n,yes\nB,\nA,yes\n", replace=True)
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


SHOP = "sku,title,price,zip\nA,Nuts,2,01234\nB,Tea,3,98765\nC,Jam,4,11111\n"
HIDDEN = "SELECT list(item_id ORDER BY item_id) FROM cfdb_unavailable"


@pytest.mark.parametrize(
    "footer",
    ["Total,,1254.94,", "Grand total:,3 items,9,", "Gesamtsumme,,9,", "Total (4 items),,9,"],
)
def test_a_row_of_totals_is_skipped_and_counted(folder, footer):
    summary = folder.load_items(f"{SHOP}Total,Total yogurt,1,\n{footer}\n")
    assert (summary.items, summary.skipped) == (4, 1)


def test_later_rows_of_an_item_do_not_blank_its_cells(folder):
    folder.load_items("Handle,Title,Image\nmug,Mug,a.jpg\nmug,,b.jpg\npot,Pot,\n")
    assert folder.query("FROM items") == [("mug", "Mug", "b.jpg"), ("pot", "Pot", None)]


def test_recboles_types_are_no_part_of_a_name(folder):
    folder.load_items("item_id:token\tmovie_title:token_seq\n1\tToy Story\n")
    assert folder.query("FROM items") == [("1", "Toy Story")]


def test_an_item_that_left_the_catalogue_is_hidden_until_it_returns(folder):
    without_jam = SHOP.removesuffix("C,Jam,4,11111\n")
    folder.load_items(SHOP)
    assert folder.load_items(without_jam).removed == 1
    assert folder.load_items(without_jam).removed == 0
    assert folder.query(HIDDEN) == [(["C"],)]
    folder.load_items("sku\nC\n", update=True)
    assert folder.query("FROM cfdb_removed") == []
    folder.load_items(without_jam)
    folder.load_items("sku\nZ\n", replace=True)
    assert folder.query(HIDDEN) == [(None,)]


def test_a_delta_does_not_replace_the_catalogue(folder):
    folder.load_items(SHOP)
    with pytest.raises(
        Error, match=r"remove 2 of the catalogue's 3 items(?s:.*)--update.*--replace"
    ):
        folder.load_items("sku,price\nA,9\n")
    assert folder.query("SELECT count(*) FROM items") == [(3,)]


def test_an_update_changes_only_its_items_and_columns(folder):
    folder.load_items(SHOP)
    folder.load_items("SKU,Price,zip,available\nA,2.5,22222,no\nD,7,,yes\n", update=True)
    folder.load_items("sku,price\nB,\n", update=True)
    assert folder.query("FROM items ORDER BY item_id") == [
        ("A", "Nuts", 2.5, "22222", False),
        ("B", "Tea", None, "98765", None),
        ("C", "Jam", 4, "11111", None),
        ("D", None, 7, None, True),
    ]


def test_one_file_of_an_update_does_not_blank_anothers_columns(folder):
    folder.load_items(SHOP)
    files = [
        folder.write("sku,price\nA,9\n", "a.csv"),
        folder.write("sku,title\nB,Chai\n", "b.csv"),
    ]
    load_items(folder.file, files, update=True)
    assert folder.query("SELECT title, price FROM items") == [("Nuts", 9), ("Chai", 3), ("Jam", 4)]


@pytest.mark.parametrize(
    ("name", "cells", "hidden"),
    [
        ("in_stock", ["no", "yes", ""], ["0"]),
        ("In Stock", ["0", "17", "0.0"], ["0", "2"]),
        ("availability", ["Out of stock", "preorder", "https://schema.org/SoldOut"], ["0", "2"]),
        ("stock_status", ["outofstock", "instock", "onbackorder"], ["0"]),
        ("available_colors", ["0", "1", "no"], None),
    ],
)
def test_a_column_about_stock_keeps_its_name_and_hides_on_a_clear_no(folder, name, cells, hidden):
    lines = "".join(f"{at},{cell}\n" for at, cell in enumerate(cells))
    assert list(folder.load_items(f"sku,{name}\n{lines}").types) == [name]
    assert folder.query(HIDDEN) == [(hidden,)]
