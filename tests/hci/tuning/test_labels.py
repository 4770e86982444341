import pytest

from hci.tuning.labels import read_labels
from recognizer.errors import InputError

HEADER = "file,start,end,action\n"


@pytest.fixture
def read_rows(tmp_path):
    def read_text_rows(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return [(row.file, row.start, row.end, row.action) for row in read_labels(tmp_path / "labels.csv", ["hint"])]

    return read_text_rows


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (HEADER + "café.jsonl,75.5,90,hint\n", "utf-8"),
        (HEADER + "café.jsonl,1:15.5,01:30,Hint", "utf-8-sig"),
        (HEADER + 'café.jsonl,"75,5",90 s,hint\r\n,,,\r\nother.jsonl,,,\r\n', "cp1252"),
        ("sep=;\r\nfile;start;end;action\r\ncafé.jsonl;75,5;0:01:30;hint\r\n", "cp1252"),
        ("Action\tFile\tStart (s)\tEnd (s)\tNotes\nhint\tcafé.jsonl\t75.5\t12:01:30 AM\tsighs\n", "utf-16"),
        ('Study 2,,,\n\n file , start , end , action\n"café.jsonl", 75.5, 90, hint\n', "utf-8"),
    ],
)
def test_spreadsheet_variants_parse_identically(read_rows, text, encoding):
    assert read_rows(text, encoding) == [("café.jsonl", 75.5, 90, "hint")]


@pytest.mark.parametrize("time", ["1,200.5", "1.200,5", "1\xa0200,5", "1.2005E+03", "20:00,5"])
def test_number_formats_parse_identically(read_rows, time):
    assert read_rows(f'{HEADER}a,0,"{time}",hint') == [("a", 0, 1200.5, "hint")]


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("a.jsonl,1,2,hint", "column names file,start,end,action"),
        (HEADER + "a.jsonl,1,2,hnt", "line 2: unknown action 'hnt': did you mean 'hint'"),
        (HEADER + "\na.jsonl,soon,2,hint", "line 3: start 'soon' is not a time"),
        (HEADER + "a.jsonl,1:75,200,hint", "not a time"),
        (HEADER + "a.jsonl,-1,2,hint", "not a time"),
        (HEADER + 'a.jsonl,"1,200",1300,hint', "ambiguous: write 1200 or 1.200"),
        (HEADER + "a.jsonl,5,2,hint", "is not after start"),
        (HEADER + ",1,2,hint", "file is empty"),
        (HEADER + "a.jsonl,1", "end is empty"),
    ],
)
def test_invalid_row_reports_line_and_cause(read_rows, text, expected_text):
    with pytest.raises(InputError, match=expected_text):
        read_rows(text)
