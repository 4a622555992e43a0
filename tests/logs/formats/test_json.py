"""JSON counts alike however it is wrapped, and whichever record first shows a field."""

import json
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batcheval as be
from batcheval.logs.formats import text
from batcheval.logs.formats.choose import open_reader
from batcheval.logs.formats.reader import Request
from batcheval.logs.log import Log
from batcheval.options import Options
from tests.support import cells, refused, write

RECORDS = [{"y_true": "a", "y_pred": "a"}, {"y_true": "a", "y_pred": "b"}]
EXPECTED = {("a", "a"): 1, ("a", "b"): 1}
EARLY = [{"y_true": "a", "y_pred": "a"}] * 250


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture(params=[lines, json.dumps, lambda rows: json.dumps({"rows": rows}, indent=1)])
def saved(request, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 3000)
    return lambda records: write("log.json", request.param(records))


def groups(log, key, **options):
    return dict(be.evaluate(log, **options).summary().select(key, "n").rows())


@pytest.mark.parametrize(("name", "key"), [("model", "model"), ("Run", "run")])
def test_a_key_that_starts_late_is_missing_before(saved, name, key):
    assert groups(saved([*EARLY, EARLY[0] | {name: "late"}]), key) == {"late": 1, None: 250}


@pytest.mark.parametrize("before", [{}, {"meta": None}, {"meta": {"other": 1}}])
def test_a_nested_field_may_start_late(saved, before):
    log = saved([EARLY[0] | before] * 250 + [EARLY[0] | {"meta": {"région": "x"}}])
    assert groups(log, "meta.région", by="meta.région") == {"x": 1, None: 250}


def test_labels_may_start_late(saved):
    log = saved([{"pred": 1}] * 250 + [{"pred": 1, "Ground Truth": 1}])
    assert cells(log) == {("1", "1"): 1, (None, "1"): 250}


def test_a_pattern_takes_in_late_fields(saved):
    log = saved([{"y": 1, "out": {"a": 1, "b": 0}}] * 250 + [{"y": 1, "out": {"c": 1}}])
    summary = be.evaluate(log, y_pred="out.*").summary()
    assert summary.select("model", "unanswered").sort("model").rows() == [
        ("out.a", 1),
        ("out.b", 1),
        ("out.c", 250),
    ]


def test_a_late_rival_for_a_role_is_refused_as_an_early_one_is(saved):
    with refused("several columns that could be y_true"):
        be.evaluate(saved([{"label": 1, "pred": 1}] * 250 + [{"target": 1, "pred": 1}]))


def test_a_single_label_among_lists_is_a_set_of_one(saved):
    late = [{"y_true": ["a", "b"], "y_pred": ["b"]}, {"y_true": None, "y_pred": []}]
    assert cells(saved(EARLY + late)) == {
        ('["a"]', '["a"]'): 250,
        ('["a","b"]', '["b"]'): 1,
        (None, "[]"): 1,
    }


def test_text_in_brackets_is_text_and_an_object_is_no_label(saved):
    rows = [{"y_true": "[UNK]", "y_pred": "{x}"}] * 2 + [{"y_true": "{x}", "y_pred": "a"}]
    assert cells(saved(rows + EARLY))["[UNK]", "{x}"] == 2
    with refused("line", "an object under 'y_pred'"):
        be.evaluate(saved([*EARLY, {"y_true": "a", "y_pred": {"label": "a"}}]))


def test_members_of_lists_keep_their_characters():
    label = 'a"\\\t\x07é😀b'
    log = write(
        "log.jsonl", lines([{"y_true": one, "y_pred": [label]} for one in ([label], label)])
    )
    assert be.evaluate(log).classes().select("class", "tp").rows() == [(label, 2)]


def test_a_stretch_of_a_log_has_the_columns_of_the_whole():
    content = lines([*EARLY, EARLY[0] | {"model": "m"}])
    log = Log("log", write("log.jsonl", content), len(content), span=range(1, 80))
    reader = open_reader(log, Options(), lambda names: True)
    (piece,) = reader.pieces(Request(("model",)))
    assert piece().frame().rows() == [(None,), (None,)]


NOISE = st.recursive(
    st.text('\\"[]{},\n:é', max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["k", '"]']), inner)
    ),
    max_leaves=4,
)


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("ab"), NOISE), min_size=1),
    st.sampled_from([None, 2]),
    st.booleans(),
    st.integers(5, 200),
)
def test_a_document_keeps_every_record_wherever_it_is_cut(rows, indent, is_wrapped, block):
    records = [dict(zip(["y_true", "y_pred", "note"], row, strict=True)) for row in rows]
    wrapped = {"about": rows[0][2], "labels": ["a", "b"], "rows": records, "more": [{"k": 1}]}
    write("log.json", json.dumps(wrapped if is_wrapped else records, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block)
        assert cells("log.json") == Counter(row[:2] for row in rows)


def test_a_model_beside_the_records_is_theirs():
    log = write("log.json", json.dumps({"label": "first try", "rows": RECORDS, "model": "bert"}))
    assert groups(log, "model") == {"bert": 2}
    assert cells(write("table.json", pd.DataFrame(RECORDS).to_json(orient="table"))) == EXPECTED


def test_one_record_is_a_log():
    record = json.dumps({"y_true": ["a", "b"], "y_pred": ["a", "c"]})
    assert cells(write("log.jsonl", record)) == {('["a","b"]', '["a","c"]'): 1}
    long = lines([RECORDS[0] | {"note": "x" * 600_000}, RECORDS[1]])
    assert cells(write("long.json", long)) == EXPECTED


COLUMNS = {"model": "m", "y_true": ["a", "b", "b"], "y_pred": ["a", "a", "b"], "classes": [0, 1]}
ARRAY = json.dumps(RECORDS * 2, indent=1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(COLUMNS), "object of columns (y_true, y_pred)"),
        (json.dumps(COLUMNS, indent=2), "object of columns (y_true, y_pred)"),
        (pd.DataFrame(RECORDS).to_json(), "object of columns (y_true, y_pred)"),
        (json.dumps({"dev": RECORDS, "test": RECORDS}), "several keys (dev, test)"),
        (json.dumps({"rows": [{"y_true": 1, "guess": 1}]}), "(it has: y_true, guess)"),
        (json.dumps({"a": {"rows": RECORDS}}, indent=1), "no list of records (it has: a)"),
        (json.dumps({"rows": RECORDS})[:-1], "cut off"),
        (ARRAY + ARRAY, "more follows the end of its array"),
        (ARRAY.replace('"b"', "b", 1), "line 6, is not a whole JSON record"),
        (ARRAY.replace("},", "}", 1), "line 2, is not a whole JSON record"),
        (ARRAY[:-2] + ",\n7]", "line 18, is not a JSON object"),
        (ARRAY.replace('"b"', "[" * 5000 + "]" * 5000, 1), "nested too deeply"),
        (ARRAY.replace('"b"', '{"k":' * 5000 + "1" + "}" * 5000), "nested too deeply"),
        (ARRAY.replace('"b"', f'"{"b" * 50_000}"', 1), "a record that is longer than 40,000"),
    ],
    ids=range(14),
)
def test_a_document_that_is_no_log_is_refused_with_the_cause(content, message):
    with refused("log.json", message):
        be.evaluate(write("log.json", content), max_line_bytes=40_000)
