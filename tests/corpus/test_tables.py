import csv
import gzip
import io
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from docgraph.corpus.documents import MAX_DOCUMENTS, join_text
from docgraph.errors import UserError

HEADER = ["id", "text", "label"]
ROWS = [
    ["007", "My café card, it’s lost; help", "NA"],
    ["1.0", 'He said "refund"\nand left', "None"],
    ["NA", "Where is my £5 order", "007"],
    ["null", "The crème brûlée was cold", "1.0"],
]


def delimited(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def parquet(records):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), buffer)
    return buffer.getvalue()


def rows_of(documents):
    rows = zip(documents.ids, documents.texts, documents.labels, strict=True)
    return [[row_id, text, *labels] for row_id, text, labels in rows]


TABLE = [HEADER, *ROWS]
CLEAN = delimited(TABLE, lineterminator="\n")
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
SAVED_AS = {
    "clean.csv": CLEAN,
    "upper-suffix.CSV": CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "bom.csv": delimited(TABLE, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "decomposed.csv": CLEAN.replace("é", "e\u0301"),
    "no-break-spaces.csv": CLEAN.replace(" ", "\xa0"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "cp1252.csv": CLEAN.encode("cp1252"),
    "excel-unicode.txt": delimited(TABLE, delimiter="\t").encode("utf-16"),
    "semicolons.csv": delimited(TABLE, delimiter=";"),
    "sep-line.csv": "sep=;\n" + delimited(TABLE, delimiter=";"),
    "bars.csv": delimited(TABLE, delimiter="|"),
    "tabs.tsv": delimited(TABLE, delimiter="\t"),
    "blank-rows.csv": delimited([[], HEADER, ROWS[0], [], ["", "", ""], *ROWS[1:], [" "]]),
    "trailing-columns.csv": delimited([[*row, "", ""] for row in TABLE]),
    "trailing-in-data.csv": delimited([HEADER, *([*row, ""] for row in ROWS)]),
    "index-column.csv": delimited([[number or "", *row] for number, row in enumerate(TABLE)]),
    "title.csv": "Tickets, by queue, for March\nExported by Ana\n\n" + CLEAN,
    "padded-title.csv": "Description,,\n" + CLEAN,
    "header-spelling.csv": delimited([[" ID", "Text ", " LABEL "], *ROWS]),
    "joined.csv": delimited(TABLE[:3]) + "\ufeff" + delimited([HEADER, *ROWS[2:]]),
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)) + "\n\n",
    "array.json": json.dumps(RECORDS, indent=2),
    "columns.parquet": parquet(RECORDS),
    "plain.xlsx": workbook(tickets=TABLE),
    "laid-out.xlsx": workbook(about=[["Read me"]], tickets=[["Export"], [], *TABLE[:2], [], *TABLE[2:]]),
    **{
        f"pandas-{orient}.json": pd.DataFrame(RECORDS).to_json(orient=orient, indent=indent)
        for orient, indent in [("columns", 0), ("index", 2), ("split", 0), ("table", 2)]
    },
    "lists.json": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    "arrays.json": json.dumps(TABLE),
    "wrapped.json": json.dumps({"version": 1, "rows": RECORDS}),
}
SAVED_AS |= {
    f"{name}.gz": gzip.compress(content if isinstance(content, bytes) else content.encode())
    for name, content in SAVED_AS.items()
    if name in ("cp1252.csv", "excel-unicode.txt", "lines.jsonl", "columns.parquet", "plain.xlsx")
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_files_as_people_save_them_equal_the_clean_one(name, write, read):
    assert rows_of(read(write(name, SAVED_AS[name]))) == ROWS


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("cp1252.csv", "cp1252: 'café'"),
        ("title.csv", "3 above the header"),
        ("blank-rows.csv", "3 blank"),
        ("joined.csv", "1 repeating the header"),
        ("laid-out.xlsx", "not 'about'"),
    ],
)
def test_guesses_and_skipped_rows_are_reported(name, note, write, read):
    assert note in " ".join(read(write(name, SAVED_AS[name])).notes)


def test_a_clean_file_has_no_notes(write, read):
    assert read(write("a.csv", CLEAN)).notes == []


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_accent_may_come_late(encoding, write, read):
    path = write("a.csv", "text,label\n" + "where is my new card,card\n" * 9000 + "naïve café,b\n", encoding)
    assert read(path).texts[-1] == "naïve café"


@pytest.mark.parametrize(
    ("text", "encoding"), [("Мой заказ до сих пор не пришёл", "cp1251"), ("我的订单还没有到", "gbk")]
)
def test_other_windows_encodings(text, encoding, write, read):
    assert read(write("a.csv", "text,label\n" + f"{text},a\n" * 3, encoding)).texts[0] == text


def test_utf_16_needs_no_byte_order_mark(write, read):
    assert rows_of(read(write("a.csv", CLEAN.encode("utf-16-le")))) == ROWS


def test_the_encoding_can_be_given(write, read):
    assert rows_of(read(write("a.csv", CLEAN, "mac_roman"), encoding="mac_roman")) == ROWS
    assert rows_of(read(write("b.csv", SAVED_AS["bom.csv"]), encoding="utf-8")) == ROWS


REFUSED = [
    ("a.csv", "", {}, "is empty"),
    ("a.csv", "text,label\n", {}, "no rows"),
    ("a.csv", "foo,bar\nhello,a\n", {}, "--text-column.*'foo', 'bar'"),
    ("a.csv", "text,queue\nhello,a\n", {}, "--label-column.*'text', 'queue'"),
    ("a.csv", "body,comment,label\na,b,c\n", {}, "several possible text columns"),
    ("a.csv", "text,text,label\na,b,c\n", {}, "2 columns named 'text'"),
    ("a.csv", CLEAN, {"text_columns": ("txet",)}, "no column 'txet'"),
    ("a.csv", CLEAN, {"label_column": "text"}, "both the label and a text"),
    ("a.csv", CLEAN, {"split_column": "label"}, "'NA'.*--split-column"),
    ("a.csv", CLEAN, {"encoding": "ascii"}, "--encoding"),
    ("a.csv", CLEAN, {"encoding": "klingon"}, "--encoding klingon"),
    ("a.csv", SAVED_AS["plain.xlsx"], {}, "--encoding"),
    ("a.csv", "key,text,label\n1,a,x\n1,b,y\n", {"id_column": "key"}, "repeats '1'.*--id-column"),
    ("a.csv", "text,label\n,a\n,b\n", {}, "every text.*--text-column"),
    ("a.csv", 'text,label\nfine,a\n"open,b\nswallowed,c\n', {}, "quote.*line 3"),
    ("a.csv", 'text,label\n"open,b\nswallowed,c\n"quoted, too",d\n', {}, "quote.*line 2"),
    ("a.csv", "text,label\nfine,a\nhello, world,b\nfine,c\n", {}, "line 3.*3 cells"),
    ("a.csv", "text,label\nfine,a\nhello, world,\nfine,c\n", {}, "line 3.*3 cells"),
    ("a.csv", "text,label\nfine,a\nbroken\nline,b\n", {}, "line 3.*1 cells"),
    ("a.csv", "text,label\nwell, hello,a\nwell, no,b\n", {}, "line 2.*3 cells"),
    ("a.jsonl", '{"text": "a", "label": "b"}\n{"text": \n', {}, "line 2.*JSON"),
    ("a.jsonl", '"just text"\n', {}, "in place of an object"),
    ("a.parquet", CLEAN, {}, "Parquet"),
    ("a.xlsx", CLEAN, {}, "workbook"),
    ("a.xlsx", workbook(), {}, "is empty"),
    ("a.csv.gz", CLEAN, {}, "can't be unpacked"),
    ("a.csv.gz", SAVED_AS["cp1252.csv.gz"][:-20], {}, "can't be unpacked.*copy it again"),
    ("a.csv", "text,label\nГде мои деньги,a\n".encode() + b"caf\xe9,b\n", {}, "line 3.*valid utf-8.*caf"),
    ("a.csv", "text,label\ndéjà vu,a\n".encode() + b"caf\xe9,b\n", {}, "line 3.*isn't valid utf-8"),
    ("a.csv", b"text,label\n" + b"a,b\n" * 9000 + b"\xff,b\n", {"encoding": "utf-8"}, "line 9002"),
    ("a.csv", "text,label\nso,a\n退款,b\n".encode("gbk"), {}, "uncertain.*line 3 reads.*--encoding"),
    ("a.csv", 'text,label\nfine,a\n"open,b\nlost, too,a\nscreen of 5",a\nso,b\n', {}, "line 3.*swallows"),
    ("a.csv", 'label,text\na,fine\nb,"open\na,screen of 5"\n', {}, "line 3 of.*swallows"),
    ("a.csv", 'id,text,label\n7,"open,a\n8,lost,b\n9,screen of 5",c\n', {}, "line 2.*swallows"),
    ("a.csv", "1,my card is lost\n2,I cannot sign in\n", {}, "by its number.*--text-column 2"),
    (
        "a.csv",
        "v1,v2\n" + "a,one\nb,two\n" * 6,
        {"text_columns": ("2",), "label_column": "1"},
        "like a header",
    ),
    ("a.jsonl", '{"text":"a","label":"x","m":' + "[" * 5000 + "]" * 5000 + "}", {}, "line 1.*too deeply"),
    ("a.jsonl", '{"label":"x","text":' + "[" * 700 + "]" * 700 + "}", {}, "nested too deeply"),
    ("a.docx", CLEAN, {}, r"\.csv"),
]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"), REFUSED, ids=[case[3] for case in REFUSED]
)
def test_a_faulty_file_is_refused_with_its_cause(name, content, options, message, write, read):
    with pytest.raises(UserError, match=message):
        read(write(name, content), **options)


@pytest.mark.parametrize("comma", [",", ", "])
def test_two_stray_quotes_that_make_valid_csv_are_reported(comma, write, read):
    documents = read(write("a.csv", 'text,label\n"open,a\nswallowed,b\nscreen of 5",c\n'.replace(",", comma)))
    assert "line 2" in documents.notes[0]


def test_prose_over_several_lines_is_not_taken_for_swallowed_rows(write, read):
    rows = [["1", "no", "fine"], ["2", "yes", "Hello,\nno, thanks, I paid\n1,000 euros, twice"]]
    assert read(write("a.csv", delimited([["id", "label", "text"], *rows]))).texts[1] == rows[1][2]
    text = "Is it fixed?\nno, it is not"
    assert read(write("b.csv", delimited([["label", "text"], ["no", "a"], ["yes", text]]))).texts[1] == text
    assert not read(write("c.csv", 'text,label\nfine,a\n"I paid, but it failed.\nWhy?",b\n')).notes


def test_a_cell_past_the_size_limit_is_not_blamed_on_a_quote(write, read, monkeypatch):
    monkeypatch.setattr("docgraph.corpus.tables.delimited._MAX_CELL_CHARACTERS", 100)
    before = csv.field_size_limit(100)
    try:
        with pytest.raises(UserError, match=r"line 3 .* more than 100 characters.*; shorten it$"):
            read(write("a.csv", f"text,label\nfine,a\n{'a' * 101},b\n"))
    finally:
        csv.field_size_limit(before)


def test_a_header_may_have_unnamed_columns_that_rows_fill(write, read):
    path = write("a.csv", "v1,v2,,,\nham,A café for £5,,,\nspam,Win,and more,,\n", "cp1252")
    documents = read(path, text_columns=("v2",), label_column="v1")
    assert rows_of(documents) == [["1", "A café for £5", "ham"], ["2", "Win", "spam"]]
    assert "lines 3" in documents.notes[1]


HEADERLESS = [["1", "card", "Lost, I think"], ["question", "fee", "Why, though"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", delimited(HEADERLESS)),
        ("a.tsv", delimited(HEADERLESS, delimiter="\t")),
        ("a.json", json.dumps(HEADERLESS)),
        ("a.xlsx", workbook(sheet=HEADERLESS)),
        ("named.csv", delimited([["label", "title", "body"], *HEADERLESS])),
    ],
    ids=lambda value: value[:9] if isinstance(value, str) else "",
)
def test_columns_by_number_lose_no_row(name, content, write, read):
    documents = read(write(name, content), text_columns=("2", "3"), label_column="1")
    assert rows_of(documents) == [["1", "card\nLost, I think", "1"], ["2", "fee\nWhy, though", "question"]]


@pytest.mark.parametrize("name", ["a.txt", "a.train"])
def test_fasttext(name, write, read):
    documents = read(
        write(name, '__label__a Hi, "you\n\n__label__b , two\nthree __label__a __label__b\nfour\n')
    )
    assert rows_of(documents) == [
        ["1", 'Hi, "you', "a"],
        ["2", "two", "b"],
        ["3", "three", "a", "b"],
        ["4", "four"],
    ]
    assert documents.unlabelled_rows() == [3]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Die Gebühr ist zu hoch, ich möchte mein Geld zurück", "mac_roman"), ("Мой заказ не пришёл", "cp1251")],
)
def test_a_few_foreign_rows_among_english_ones_decide_the_encoding(text, encoding, write, read):
    rows = [["text", "label"], *[["where is my new card", "card"]] * 60, [text, "other"]]
    assert read(write("a.csv", delimited(rows), encoding)).texts[-1] == text


def test_plain_tsv_keeps_its_quotes(write, read):
    texts = ['"open', '"Great" film', 'screen of 5"']
    assert read(write("a.tsv", "text\tlabel\n" + "".join(f"{text}\ta\n" for text in texts))).texts == texts


def test_a_data_row_is_not_taken_for_the_header(write, read):
    path = write("a.csv", "body,kind,channel\nhello,question,message\n")
    with pytest.raises(UserError, match="'body', 'kind', 'channel'"):
        read(path)


def test_text_columns_are_joined_in_the_order_given(write, read):
    path = write("a.csv", "Body,Subject,Queue\nIt broke,Help,tech\nNo subject,,sales\n")
    documents = read(path, text_columns=("subject", "body"), label_column="queue")
    assert rows_of(documents) == [["1", "Help\nIt broke", "tech"], ["2", "No subject", "sales"]]
    assert documents.text_columns == ("Subject", "Body")


def test_unused_columns_are_named_when_columns_were_guessed(write, read):
    assert "'subject'" in read(write("a.csv", "subject,body,category\na,b,c\n")).notes[0]


def test_empty_texts_and_unlabelled_rows_are_kept(write, read):
    documents = read(write("a.csv", "id,text,label\nx,,a\ny,hello, \n"))
    assert rows_of(documents) == [["x", "", "a"], ["y", "hello"]]
    assert "ids 'x'" in documents.notes[0]
    assert "1 of 2" in documents.notes[1]


def test_a_very_long_text(write, read):
    assert len(read(write("a.csv", f"text,label\n{'a' * 200_000},x\n")).texts[0]) == 200_000


def test_a_found_id_column_that_repeats_gives_way_to_row_numbers(write, read):
    documents = read(write("a.csv", "id,text,label\n9,a,x\n9,b,y\n"))
    assert documents.ids == ["1", "2"]
    assert "repeats '9'" in documents.notes[0]


def test_the_split_column(write, read):
    path = write("a.csv", "text,label,split\na,x,Train\nb,x,dev\nc,x, TEST\nd,x,\n")
    assert read(path).parts == ["train", "validation", "test", None]
    assert read(write("b.csv", "text,label,subset\na,x,europe\n")).parts == [None]


def test_spellings_of_a_label_are_one_class_whatever_the_test_rows_say(write, read):
    path = write(
        "a.csv", "text,label,split\na,Tech,train\nb,Tech,train\nc,tech ,train\n" + "d,TECH,test\n" * 3
    )
    documents = read(path)
    assert set(documents.labels) == {("Tech",)}
    assert "'tech '" in documents.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "separator"),
    [
        ("a.csv", "text,label\na,x| y|X|\nb,y\nc,\n", "|"),
        ("a.csv", "text,label\na,\"['x', 'y']\"\nb,['y']\nc,[]\n", None),
        ("a.jsonl", '{"text":"a","labels":["x","y"]}\n{"text":"b","labels":"y"}\n{"text":"c"}', None),
        ("a.parquet", parquet([{"text": "a", "tags": tags} for tags in (["x", "y"], ["y"], None)]), None),
    ],
    ids=["separator", "written lists", "json", "parquet"],
)
def test_multi_label(name, content, separator, write, read):
    documents = read(write(name, content), label_separator=separator, empty_labels="unlabelled")
    assert documents.multi_label
    assert [tuple(map(str.lower, labels)) for labels in documents.labels] == [("x", "y"), ("y",), ()]


def test_json_values_stay_as_typed(write, read):
    lines = """{"text": "cut \\ud83d"}
        {"Text": 5, "label": 1.0}
        {"text": "b", "label": 0}
        {"text": "c", "label": NaN}"""
    assert rows_of(read(write("a.jsonl", lines))) == [
        ["1", "cut ?"],
        ["2", "5", "1.0"],
        ["3", "b", "0"],
        ["4", "c"],
    ]


def test_workbook_numbers_read_as_they_are_shown(write, read):
    path = write("a.xlsx", workbook(sheet=[HEADER, [7, "a", 0], [8, "b", 2.5], [9, "c", True]]))
    assert rows_of(read(path)) == [["7", "a", "0"], ["8", "b", "2.5"], ["9", "c", "TRUE"]]


@pytest.mark.parametrize("name", ["clean.csv", "lines.jsonl", "array.json", "columns.parquet", "plain.xlsx"])
def test_the_limit_counts_rows_and_not_lines(name, write, read, monkeypatch):
    path = write(name, SAVED_AS[name])
    monkeypatch.setattr("docgraph.corpus.table_documents.MAX_DOCUMENTS", len(ROWS))
    assert rows_of(read(path)) == ROWS
    monkeypatch.setattr("docgraph.corpus.table_documents.MAX_DOCUMENTS", len(ROWS) - 1)
    with pytest.raises(UserError, match=f"more than {MAX_DOCUMENTS:,} documents"):
        read(path)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    rows=st.lists(
        st.tuples(
            st.text(
                st.sampled_from(',;|\t"\r\n \\é中\x85\u2028') | st.characters(categories=["L", "N", "P"])
            ),
            st.sampled_from(["NA", "None", "007", "1.0", "a b", "x,y"]),
        ),
        max_size=8,
    ),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from([[], [["Export"]], [["Export"], []]]),
)
def test_whatever_is_written_is_read_back(rows, delimiter, quoting, encoding, title, write, read):
    rows = [*rows, *(("a text", label) for text, label in rows if not text.strip()), ("last", "NA")]
    expected = [[str(number), join_text([text]), label] for number, (text, label) in enumerate(rows, 1)]
    table = delimited([*title, ["text", "label"], *rows], delimiter=delimiter, quoting=quoting)
    assert rows_of(read(write("a.csv", table, encoding))) == expected
    lines = "\n".join(json.dumps({"text": text, "label": label}, ensure_ascii=False) for text, label in rows)
    assert rows_of(read(write("a.jsonl", lines, encoding))) == expected


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(body=st.binary(max_size=40) | st.text(',;\t"\n\rab').map(str.encode))
def test_any_bytes_give_documents_or_a_user_error(body, write, read):
    try:
        documents = read(write("a.csv", b"text,label\n" + body))
    except UserError as error:
        assert "a.csv" in str(error) or "--text-column" in str(error)
    else:
        assert len(set(documents.ids)) == len(documents.texts) == len(documents.labels) > 0
