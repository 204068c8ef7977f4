"""Large plain sources take a faster way, and must give what the usual way gives."""

import pandas as pd
import pytest
from ingest_support import Folder

from cfdb import Error
from cfdb.ingest import cleaning, shortcut

HEADER = "user,item,rating,time\n"
PLAIN = HEADER + "".join(
    f"{7 * n % 12},{n % 13},{n % 5 + 0.5},{1700000000 + n}\n" for n in range(60)
)
FRAME = pd.DataFrame({"user": [3, 20, 3], "item": ["b", "a", "a"], "qty": [1.5, 2, 1]})
SOURCES = {
    "numbers as ids": (PLAIN, True),
    "a repeated pair": (PLAIN + "0,0,3,1700000000\n", True),
    "zeros in front": (PLAIN + "007,0x7,1,1700000000\n", True),
    "words as ids": (PLAIN + "zoë,NA,1,1700000000\n", True),
    "no values": ("b,X\na,Y\nb,X\nb,A\n", True),
    "milliseconds": (HEADER + "a,b,1,1700000000123\n", True),
    "offsets": (HEADER + "a,b,1,2024-01-31T17:05:00+02:00\n", True),
    "dates": (HEADER + "a,b,1,2024-01-31\na,c,1,2024-01-31 15:05:00\n", True),
    "a frame": (FRAME, True),
    "a frame with a gap": (FRAME.assign(user=[3, None, 3]), False),
    "a padded id": (PLAIN + " 0,0,3,1800000000\n", False),
    "floats as ids": (HEADER + "17850.0,b,1,1700000000\n", False),
    "the header again": ("user,item\na,b\nuser,item\n", False),
    "an empty cell": (PLAIN + "a,b,,1700000000\n", False),
    "no time": (PLAIN + "a,b,1,\n", False),
    "a stray time": (PLAIN + "a,b,1,81\n", False),
    "a ragged row": (PLAIN + "a,b\n", False),
    "a thousands mark": ("user;item;qty\na;b;1.234\n", False),
}


def outcome(folder, source):
    try:
        summary = folder.load(source) if isinstance(source, str) else folder.db.load(source)
    except Error as error:
        return str(error).replace(str(folder.path), "")
    return summary, folder.query("FROM ratings")


@pytest.mark.parametrize("name", SOURCES)
def test_the_shortcut_gives_the_same_rows_or_gives_up(tmp_path_factory, monkeypatch, name):
    source, is_plain = SOURCES[name]
    expected = outcome(Folder(tmp_path_factory.mktemp("staged")), source)
    results, read_plain = [], shortcut.read_plain

    def watched(*arguments):
        results.append(read_plain(*arguments))
        return results[-1]

    monkeypatch.setattr(cleaning, "_WORTH_SHORTCUT_BYTES", 1)
    monkeypatch.setattr(shortcut, "read_plain", watched)
    assert outcome(Folder(tmp_path_factory.mktemp("plain")), source) == expected
    assert [result is not None for result in results] == [is_plain]


def test_the_shortcut_merges_with_stored_rows_and_names_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(cleaning, "_WORTH_SHORTCUT_BYTES", 1)
    folder = Folder(tmp_path)
    assert 'line 62: "500"' in folder.refusal(PLAIN + "a,b,500,1700000000\n")
    folder.load(PLAIN)
    summary = folder.load(PLAIN + "a,b,1,1700000000\n")
    assert (summary.added, summary.merged) == (1, 60)
