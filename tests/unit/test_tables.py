import gzip
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from pipeline.errors import ParacacheError
from pipeline.files.pairs import read_pairs
from pipeline.files.tables import BadRow, read_rows, text_cell

COLUMNS = ("question", "answer")
ROWS = [("Où, quand?", 'Line "one"\nLine two'), ("007", "NA")]
BODY = '"Où, quand?"{0}"Line ""one""\nLine two"\n007{0}NA\n'
CLEAN = "question,answer\n" + BODY.format(",")


def read(path):
    rows = read_rows([str(path)], COLUMNS)
    return [str(row) if isinstance(row, BadRow) else tuple(text_cell(row, name) for name in COLUMNS) for row in rows]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", CLEAN.encode()),
        ("a.CSV", ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode()),
        ("a.csv", ("sep=;\nQuestion;ANSWER \n" + BODY.format(";")).encode()),
        ("a.csv", ("Our FAQ,\n,\n\nquestion,answer\n,\n" + BODY.format(",") + ",\n\n").encode()),
        ("a.csv", ("question, answer\n" + BODY.format(", ")).encode()),
        ("a.tsv", ("question\tanswer\n" + BODY.format("\t")).encode()),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("a.jsonl", "\n\n".join(json.dumps({"Question": q, "Answer": a}) for q, a in ROWS).encode()),
    ],
)
def test_files_as_people_save_them(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert read(tmp_path / name) == ROWS


def test_parquet_in_a_folder_and_at_a_uri(tmp_path):
    (tmp_path / "part").mkdir()
    parquet.write_table(pa.table(list(zip(*ROWS, strict=True)), ["Question", "answer"]), tmp_path / "part/0.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read(tmp_path) == read(tmp_path.as_uri()) == ROWS


@pytest.mark.parametrize(
    ("name", "data", "named"),
    [
        ("a.csv", b'question,answer\n"two\nlines",a\nq,yes, of course\n', "line 4: it has more cells"),
        ("a.csv", b'question,answer\nq,"never closed\nq2,a2\n', "line 2: its quotes"),
        ("a.csv", "question,answer\ncafé,a\n".encode("cp1252"), "line 2: it is not UTF-8"),
        ("a.csv", "question,answer\n".encode("utf-16"), "not UTF-8"),
        ("a.csv", b"prompt,reply\nq,a\n", "but has 'prompt,reply'"),
        ("a.csv", b"question,answer,Answer\nq,a,b\n", "one column each"),
        ("a.jsonl", b'{"question": "q", "answer": "a"}\n{"question": \n', "line 2: it is not a JSON object"),
        ("a.json", b'[{"question": "q", "answer": "a"}]', "one object a line"),
        ("a.parquet", b"not parquet", "cannot be read"),
    ],
)
def test_a_bad_row_is_reported_with_its_place(tmp_path, name, data, named):
    (tmp_path / name).write_bytes(data)
    assert named in read(tmp_path / name)[-1]


def test_a_missing_or_unknown_file_is_an_error(tmp_path):
    (tmp_path / "a.xlsx").touch()
    for path, named in (("absent.csv", "no file"), ("a.xlsx", "ending in"), ("", "workbook")):
        with pytest.raises(ParacacheError, match=named):
            read(tmp_path / path)


def test_labels_in_any_spelling_and_never_guessed(tmp_path):
    (tmp_path / "a.csv").write_text("A;B;Same\nx;y;TRUE\nx;y;0\nx;y;no\n")
    assert [pair.same for pair in read_pairs([str(tmp_path / "a.csv")])] == [True, False, False]
    (tmp_path / "a.csv").write_text("a,b,same\nx,y,1\nx,y,maybe\n")
    with pytest.raises(ParacacheError, match=r"line 3.*maybe"):
        read_pairs([str(tmp_path / "a.csv")])
