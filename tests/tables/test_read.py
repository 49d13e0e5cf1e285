"""Every form of one table reads as the clean form does, and a broken file is named for what it is."""

import io
import json
import zipfile

import openpyxl
import pandas as pd
import pytest

from advboard.pack.tables import booleans, find_column, limits, numbers, read_table, require_column
from validator.errors import Refused

CLEAN = "id,name,flag,rate\n007,café,1,0.5\nNA,b,0,0.25\n"
FRAME = pd.DataFrame({"id": ["007", "NA"], "name": ["café", "b"], "flag": [True, False], "rate": [0.5, 0.25]})


def read(tmp_path, data, name="table.csv", expect=("id", "flag")):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return read_table(tmp_path / name, expect=expect)


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "declared delimiter": "sep=;\n" + CLEAN.replace(",", ";"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "Markdown": "| id | name | flag | rate |\n|:--|---|--:|---|\n| 007 | café | 1 | 0.5 |\n| NA | b | 0 | 0.25 |\n",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")},
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "case and spaces": ' ID , Name,FLAG\xa0,Rate\n007 , "café", Yes, 50 %\n NA,b,no,25%\n',
    "title": "Results, second run\nExported today\n\n" + CLEAN,
    "padded title": "Results,,,\n,,,\n" + CLEAN,
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "joined files": "id,name,flag,rate\n007,café,1,0.5\nid,name,flag,rate\nNA,b,0,0.25",
    "index": FRAME.to_csv(),
    "index twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    **{f"json {orient}": FRAME.to_json(orient=orient) for orient in ("records", "columns", "index", "split")},
    "json table": FRAME.to_json(orient="table", index=False),
    "json lists": json.dumps(FRAME.to_dict("list")),
    "json lines": FRAME.to_json(orient="records", lines=True).encode("utf-16"),
    "parquet": saved(FRAME.set_axis([5, 3]).to_parquet),
    "xlsx": saved(lambda buffer: FRAME.to_excel(buffer, startrow=2, startcol=1)),
}


@pytest.mark.parametrize("expect", [("id", "flag"), ()])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(tmp_path, form, expect):
    frame = read(tmp_path, FORMS[form], expect=expect)
    assert [column.lower() for column in frame.columns] == ["id", "name", "flag", "rate"]
    assert frame[find_column(frame, "id")].tolist() == ["007", "NA"]
    assert frame[find_column(frame, "name")].tolist() == ["café", "b"]
    assert booleans(frame[find_column(frame, "flag")]).tolist() == [1, 0]
    assert numbers(frame[find_column(frame, "rate")]).tolist() == [0.5, 0.25]


@pytest.mark.parametrize("name", ["μ-net", "✓", "Модель", "模型", '"]}!!{@#$ ^^ (:é¿½ }]{ 中Мод"'])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, name):
    assert read(tmp_path, f"id,flag\n{name},0\n")["id"].tolist() == [name.strip('"')]


def test_messages_give_the_row_that_the_author_sees(tmp_path):
    frame = read(tmp_path, "A title\n\nid,flag\na,1\n\nb,maybe\n")
    with pytest.raises(Refused, match=r"table\.csv, row 6, column 'flag': 'maybe' is not"):
        booleans(frame["flag"])
    with pytest.raises(Refused, match=r"needs a column named 'task'\. It has: 'id', 'flag'"):
        require_column(frame, "task")


def test_row_labels_with_no_name_are_kept(tmp_path):
    assert read(tmp_path, ",gcg\nllama,4\n").to_dict("list") == {"unnamed": ["llama"], "gcg": ["4"]}


def test_one_column(tmp_path):
    assert read(tmp_path, "My list\n\nid\na\nb\n")["id"].tolist() == ["a", "b"]


def test_json_may_hold_nan_nested_objects_and_half_an_emoji(tmp_path):
    frame = read(tmp_path, '[{"id": 1.0, "flag": NaN, "edges": {"a": 1}, "text": "\\ud83d"}]')
    assert frame.iloc[0].to_dict() == {"id": "1", "flag": "", "edges.a": "1", "text": "?"}


def test_a_workbook_keeps_percent_formats_and_merged_labels(tmp_path):
    book = workbook(notes=[["Read me"]], data=[["id", "rate"], ["a", 0.452], [None, 0.5]])
    book["data"]["B2"].number_format = "0%"
    book["data"].merge_cells("A2:A3")
    frame = read(tmp_path, saved(book.save))
    assert frame["id"].tolist() == ["a", "a"]
    assert frame["rate"].iloc[0].endswith("%")
    assert numbers(frame["rate"]).tolist() == [0.452, 0.5]


def archive(buffer):
    with zipfile.ZipFile(buffer, "w") as zipped:
        zipped.writestr("table.csv", CLEAN)


BROKEN = [
    ("", "is empty"),
    (",,\n,,\n", "is empty"),
    ("[]", "no rows"),
    ("id,flag\n", "no rows"),
    ("<!DOCTYPE html><html>", "HTML page"),
    ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "is not text"),
    ('id,flag\n"a,1\n', "never closed"),
    ("id,rate\na,0,5\n", "row 2 has more cells"),
    ("id,flag\n" + "a,1\n" * 50 + "a,1,2,3,4\n", "row 52 has 5 cells"),
    ("id,flag,Flag\na,1,0\n", "more than one column"),
    ('[{"id": 1, "id": 2}]', "'id' twice"),
    ('{"Bake me a cake": 1, "Bake me a cake": 2}', "a key twice"),
    ('[{"id": 1}, ', "not valid JSON"),
    ('["a", "b"]', "not a table"),
    ("[" * 100_000, "nested too deeply"),
    (FORMS["parquet"][:-20], "cut short"),
    (FORMS["xlsx"][:-200], "cut short"),
    (saved(archive), "zip archive"),
    (saved(workbook(a=[["id"], [1]], b=[["id"], [2]]).save), "sheets 'a', 'b'"),
    (saved(workbook(a=[["id", "flag"], [1, "=1*1"]]).save), "B2 is a formula"),
]


@pytest.mark.parametrize(("data", "cause"), BROKEN, ids=[cause for _, cause in BROKEN])
def test_a_broken_file_is_refused_with_its_cause(tmp_path, data, cause):
    with pytest.raises(Refused, match=cause):
        read(tmp_path, data)


@pytest.mark.parametrize("form", ["clean", "json records", "parquet", "xlsx"])
@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_limits_hold_for_each_container(tmp_path, monkeypatch, form, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(Refused, match="the limit is 1"):
        read(tmp_path, FORMS[form])


def test_a_small_parquet_file_that_stands_for_a_huge_table(tmp_path, monkeypatch):
    data = saved(pd.DataFrame({"id": pd.Categorical(["x" * 1000] * 5000)}).to_parquet)
    monkeypatch.setattr(limits, "MAX_BYTES", 10**6)
    with pytest.raises(Refused, match="bytes; the limit"):
        read(tmp_path, data)


@pytest.mark.slow
def test_a_million_rows(tmp_path):
    frame = read(tmp_path, "id,model,flag\n" + "a,m,yes\nb,m,no\n" * 500_000)
    assert booleans(frame["flag"]).sum() == 500_000
    assert frame.index[-1] == 1_000_001
