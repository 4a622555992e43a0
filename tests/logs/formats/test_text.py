"""A file as people save it counts as the clean one does, or is refused by name and line."""

import csv
import gzip
import io
import json
from collections import Counter

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import batcheval as be
from batcheval.logs.formats import text
from tests.support import cells, refused, write

CLEAN = "id,y_true,y_pred\n1,café,café\n2,café,tea\n3,tea,tea\n4,tea,tea\n"
EXPECTED = {("café", "café"): 1, ("café", "tea"): 1, ("tea", "tea"): 2}
RECORDS = list(csv.DictReader(io.StringIO(CLEAN)))
HEADER, *LINES = CLEAN.splitlines()


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": 'Model report, "final\n\n' + CLEAN,
    "sep": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n2", "\n\n,,\n2") + "\n \n",
    "header case": CLEAN.replace(HEADER, "ID, Y True ,Y-Pred"),
    "index": "," + HEADER + "\n" + "".join(f"0,{line}\n" for line in LINES),
    "repeated column": each_line(lambda line: f"{line},{line.split(',')[1]}"),
    "trailing separator": each_line(lambda line: line + ","),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted line break": CLEAN.replace("\n2,", '\n"2\n""x"",y",'),
    "stray quotes": HEADER + ",size\n" + "".join(f'{line},5" x\n' for line in LINES),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json lines, untidy": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)) + "\r\n",
    "json array": json.dumps(RECORDS, indent=2),
    "json with NaN": "\n".join(json.dumps(row | {"loss": float("nan")}) for row in RECORDS),
}


@pytest.mark.parametrize("block", [1 << 20, 16])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(form, block, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block if form != "cr" else 1 << 20)
    assert cells(write("log [1].txt", SAVED[form])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "5,tea", "line 6, has 2 fields where the header has 3, so the file seems cut off"),
        (CLEAN + "5,tea,te", "line 6, ends the file in 'te'"),
        (CLEAN.replace("2,café,", "2,"), "line 3, has 2 fields"),
        (CLEAN.replace("2,", "2,x,"), "line 3, has 4 fields"),
        (CLEAN + CLEAN, "line 6, repeats the header"),
        (CLEAN + "Total,3,2\n,,\n", "line 6, is a row of totals"),
        ("# export\n" + SAVED["json lines"], "line 1, is not a whole JSON record"),
        (CLEAN.replace("2,", '"2,'), "line 3, opens a quote"),
        (CLEAN.replace("2,", '"2,').replace("4,", '"4,'), "line 3, opens a quote"),
        (CLEAN + "\0\0\0", "line 6, holds NUL"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-4], "cannot be read"),
        (SAVED["json lines"][:-5], "line 4, is not a whole JSON record"),
        (SAVED["json array"][:-9], "is not valid JSON"),
        (b"PAR1" + bytes(100), "cannot be read"),
        ("", "is empty"),
        (HEADER + "\n", "has no rows"),
        (
            "id,gold_label,guess\n1,a,a\n",
            "no column of true labels (it has: id, gold_label, guess)",
        ),
        ("label,target,pred\na,a,a\n", "several columns that could be y_true (label, target)"),
        ("y_true,y_pred,y_true\na,a,b\n", "two columns 'y_true' that differ"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_damaged_file_is_refused_by_name_and_line(content, message):
    with refused("day3.log", message):
        be.evaluate(write("day3.log", content))


def test_a_short_and_a_long_row_do_not_cancel_out():
    header = "y_true,y_pred,a,b,c,d,e\n"
    with refused("line 2"):
        be.evaluate(write("log.csv", header + "x,x,1,2,3,4\nx,x,1,2,3,4,5,6\n"))


VALUE = st.text('ab,"\n ;', max_size=4)


@given(
    st.lists(st.tuples(VALUE, st.sampled_from("ab"), st.sampled_from("ab"), VALUE), min_size=1),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(8, 200),
)
def test_any_valid_csv_keeps_every_row_wherever_it_is_cut(rows, quoting, ending, block):
    with open("log.csv", "w", newline="") as file:
        writer = csv.writer(file, quoting=quoting, lineterminator=ending)
        writer.writerows([("note", "y_true", "y_pred", "more"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block)
        assert cells("log.csv") == Counter(row[1:3] for row in rows)


def test_codes_booleans_and_decimal_commas():
    assert len(cells(write("a.csv", "y_true,y_pred\n007,007\n7,7\n"))) == 2
    from_r = write("b.csv", '"y_true","y_pred"\n"1",TRUE,NA\n"2",FALSE,TRUE\n')
    assert cells(from_r) == {("true", None): 1, ("false", "true"): 1}
    german = write("c.csv", "y_true;p;w\n1,0;0,75;1,5\n0,0;0,25;2\n")
    assert be.evaluate(german, y_score="p", weight="w").counts()["weight"].to_list() == [2, 1.5]


@pytest.mark.parametrize("weight", ["1,250.25", "1.250,25", "1\xa0250,25"])
def test_thousands_that_cannot_be_decimals(weight):
    log = write("log.csv", f'y_true,y_pred,w\n1,1,"{weight}"\n')
    assert be.evaluate(log, weight="w").counts()["weight"].item() == 1250.25


def test_a_class_may_be_called_total():
    assert len(cells(write("log.csv", "y_true,y_pred\ntax,total\ntotal,total\n"))) == 2


def test_other_encodings_are_named():
    write("log.csv", "y_true,y_pred\nдлй,жяц\n".encode("cp1251"))
    assert cells("log.csv", encoding="cp1251") == {("длй", "жяц"): 1}
    with refused("line 2, is not utf-8", "`encoding=`"):
        be.evaluate("log.csv", encoding="utf-8")


def test_a_line_past_the_limit_is_refused():
    with refused("line 6, is longer than 1,000 bytes", "`max_line_bytes=`"):
        be.evaluate(write("log.csv", CLEAN + "x" * 9_000_000), max_line_bytes=1000)


def test_json_fields_may_be_nested_absent_or_of_changing_type():
    records = [{"y_true": 1, "output": {"label": "1"}}, {"output": {"label": 0.0}}, {"y_true": 0}]
    log = write("log.jsonl", "\n".join(map(json.dumps, records)))
    assert cells(log, y_pred="output.label") == {("1", "1"): 1, (None, "0"): 1, ("0", None): 1}


def test_arrow_files_and_streams():
    log = pl.DataFrame(RECORDS)
    log.write_ipc("file.arrow", compression="zstd")
    log.write_ipc_stream("stream.arrows")
    assert cells("file.arrow") == cells("stream.arrows") == EXPECTED


def test_a_workbook_with_a_title_and_text_after_many_numbers():
    with xlsxwriter.Workbook("log.xlsx") as book:
        book.add_worksheet("notes").write(0, 0, "About")
        sheet = book.add_worksheet("results")
        rows = [["Report"], [], ["Label", "Prediction"], *[[1, 1]] * 1500, [], ["other", 1]]
        for place, row in enumerate(rows):
            sheet.write_row(place, 0, row)
    assert cells("log.xlsx") == {("1", "1"): 1500, ("other", "1"): 1}
    with refused("no sheet 'x'", "notes, results"):
        be.evaluate("log.xlsx", sheet="x")


@pytest.mark.parametrize("label", ["éèêë", "½×§", "ÿœ"])
def test_cp1252_need_not_look_like_prose(label):
    log = write("log.csv", f"y_true,y_pred\n{label},{label}\n".encode("cp1252"))
    assert cells(log) == {(label, label): 1}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_header_may_lie_past_the_head_of_the_file(ending, monkeypatch):
    monkeypatch.setattr(text, "_HEAD_BYTES", 1 << 10)
    content = "A title\n" + each_line(lambda line: "x" * 140_000 + "," + line)
    assert cells(write("log.csv", content.replace("\n", ending))) == EXPECTED


def test_line_ends_may_be_of_several_kinds():
    assert cells(write("a.csv", SAVED["cr"].replace("\r2,", '\r"2\nx",'))) == EXPECTED
    assert cells(write("b.csv", CLEAN.replace("\n3", "\r3").replace("\n4", "\r\n4"))) == EXPECTED
    answers = write("c.txt", "y_pred\na\nb\rb\n")
    truth = {"y_true": ["a", "b", "b"]}
    assert cells(answers, truth=truth, align="rows") == {("a", "a"): 1, ("b", "b"): 2}


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize(
    "content",
    [
        'note,y_true,y_pred\nx,a,b\n"open,a,a\n\nx,b,b\nclose",a,b\n',
        'y_true,y_pred,note\n0,0,x\n1,1,"open\n1,2,close"\n',
        'y_true,y_pred,note\na,a,x\na,a,"5 in\nrare,other,7"\n',
    ],
)
def test_quotes_around_lines_that_could_be_rows_are_refused(content, separator):
    with refused("line 3, opens a quote", "could as well be rows"):
        be.evaluate(write("log.txt", content.replace(",", separator)))


def test_prose_with_as_many_commas_as_a_row_is_one_value():
    log = write("log.csv", 'note,y_true,y_pred\n"Well, yes, it is\nfine",a,a\n')
    assert cells(log) == {("a", "a"): 1}


def as_spark_writes(value):
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"' if set(value) & set('",\n') else value


def as_the_standard_writes(value):
    return '"' + value.replace('"', '""') + '"'


@given(
    st.lists(st.text('a\\",\n', max_size=5).map("<{}".format).map(str.strip), max_size=9),
    st.sampled_from([as_spark_writes, as_the_standard_writes]),
    st.integers(8, 200),
)
def test_quotes_are_escaped_in_one_way_throughout_a_file(values, written, block):
    values = [*values, 'a 5" nail, bent']
    rows = "".join(f"{written(value)},1,1\n" for value in values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block)
        summary = be.evaluate(write("log.csv", "item,y,pred\n" + rows), by="item").summary()
    assert dict(summary.select("item", "n").rows()) == Counter(values)


def test_a_backslash_may_end_a_quoted_value():
    log = write("log.csv", 'path,y,pred\n"C:\\logs\\",1,1\n')
    assert be.evaluate(log, by="path").summary()["path"].item() == "C:\\logs\\"


def test_a_point_beside_decimal_commas_may_mark_thousands():
    with refused("'1.051'", "may mark thousands"):
        be.evaluate(write("log.csv", "y_true;y_pred;w\na;a;38,5\na;b;1.051\n"), weight="w")


@pytest.mark.parametrize("options", [{"y_score": "p"}, {"id": "id", "weight": "p"}])
def test_a_header_alone_has_no_rows_whatever_is_read(options):
    with refused("has no rows"):
        be.evaluate(write("log.csv", "model,id,y_true,y_pred,p\n"), **options)
