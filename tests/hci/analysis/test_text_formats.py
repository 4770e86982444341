import csv
import json

import pytest

from hci.analysis.aggregation import Spans, Totals
from hci.analysis.text_formats import CsvFormat, JsonLinesFormat, TableFormat
from recognizer.messages import Gesture, PersonEntered, PersonLeft, Tick
from recognizer.vocabulary import BUILT_IN, CUES, Vocabulary
from tests.hci.analysis.frames import make_reading, make_spans


def parse_csv(text):
    return list(csv.DictReader(text.splitlines(), strict=True))


def test_csv_has_one_flat_row_per_reading():
    text = CsvFormat(BUILT_IN).format_header(False) + CsvFormat(BUILT_IN).format_frame(
        7, [Tick(t=0.2), make_reading("happy", 0.25), make_reading(None, 0.25, 2, False)]
    )
    assert text.splitlines() == [
        "source,frame,t,person,primary,x,y,width,height,emotion,confidence,unsure,masked,yaw,pitch,facing,"
        "angry,disgust,fear,happy,neutral,sad,surprise,roll,gesture," + ",".join(CUES),
        "a.mp4,7,0.25,1,1,10,40,30,40,happy,0.94,,0,-5.5,2.0,1,0.01,0.01,0.01,0.94,0.01,0.01,0.01,-3.0,"
        + "," * len(CUES),
        "a.mp4,7,0.25,2,0,10,40,30,40,,,too_dark,0,,,,,,,,,,,," + "," * len(CUES),
    ]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1.jpg", "'=1+1.jpg"),
        ("+1.jpg", "'+1.jpg"),
        ("-1.jpg", "'-1.jpg"),
        (" @SUM(1,2).jpg", "' @SUM(1,2).jpg"),
        ("\t=1.jpg", r"\t=1.jpg"),
        ("a\r\n=1.jpg", r"a\r\n=1.jpg"),
        ('a "b", c.jpg', 'a "b", c.jpg'),
        ("Screenshot 9.41\u202fAM 写真.png", "Screenshot 9.41\u202fAM 写真.png"),
    ],
)
def test_csv_escapes_formulas_in_source_name(name, cell):
    (row,) = parse_csv(
        CsvFormat(BUILT_IN).format_header(False)
        + CsvFormat(BUILT_IN).format_frame(0, [make_reading("sad", source=name)])
    )
    (total,) = parse_csv(
        CsvFormat(BUILT_IN).format_header(True) + CsvFormat(BUILT_IN).format_summary(Totals(make_spans({0: {}}, name)))
    )
    assert (row["source"], row["emotion"], total["source"], total["mostly"]) == (cell, "sad", cell, "absent")


def test_csv_quotes_semicolons_in_source_name():
    assert (
        len(
            next(
                csv.reader(
                    [CsvFormat(BUILT_IN).format_frame(0, [make_reading("sad", source="a;=1+1;.jpg")])], delimiter=";"
                )
            )
        )
        == 1
    )


def test_json_lines_include_every_message_and_summary():
    text = JsonLinesFormat(BUILT_IN).format_frame(0, [Tick(t=0), PersonEntered(t=0, person=1), make_reading("sad")])
    text += JsonLinesFormat(BUILT_IN).format_summary(Totals(make_spans({0: {1: "sad"}, 1: {}})))
    messages = [json.loads(line) for line in text.splitlines()]
    assert [message["type"] for message in messages] == ["tick", "person.entered", "reading", "summary", "summary"]
    assert (messages[-1]["t"], messages[-1]["person"], messages[-1]["sad_s"]) == (2, 1, 1)


def test_table_has_line_per_change_and_resets_per_file():
    table = TableFormat(BUILT_IN)
    frames = [
        [make_reading("sad")],
        [make_reading("sad", 1)],
        [make_reading(None, 2)],
        [PersonLeft(t=3, person=1, source="a.mp4")],
    ]
    text = "".join(table.format_frame(index, messages) for index, messages in enumerate(frames))
    text += table.format_frame(0, [make_reading("sad", source="b.jpg")]) + table.format_frame(
        0, [make_reading("sad", source="c.jpg")]
    )
    assert [" ".join(line.split()) for line in text.splitlines()] == [
        "0.00 1 sad 94% 10,40,30,40 a.mp4",
        "2.00 1 unsure: too dark 10,40,30,40 a.mp4",
        "3.00 1 left a.mp4",
        "0.00 1 sad 94% 10,40,30,40 b.jpg",
        "0.00 1 sad 94% 10,40,30,40 c.jpg",
    ]


def test_table_escapes_control_characters_in_source_name():
    name = "[red]{0}\x1b[2J\x9b.jpg"
    text = TableFormat(BUILT_IN).format_frame(0, [make_reading("sad", source=name)]) + TableFormat(
        BUILT_IN
    ).format_summary(Totals(make_spans({0: {}}, name)))
    assert [line.split()[-1] for line in text.splitlines()] == [r"[red]{0}\x1b[2J\x9b.jpg"] * 2


CUSTOM_VOCABULARY = Vocabulary({"frown": "", "smile": "", "height": ""}, {"nod": "", "blink": ""})


def make_cue_reading(t, person=1, **cues):
    return make_reading("neutral", t, person, primary=person == 1).model_copy(update={"cues": cues})


def test_csv_has_column_per_cue_and_gestures_per_person():
    gestures = [Gesture(t=0, person=2, name=name) for name in ("nod", "blink")]
    text = CsvFormat(CUSTOM_VOCABULARY).format_header(False) + CsvFormat(CUSTOM_VOCABULARY).format_frame(
        0, [make_cue_reading(0, frown=0.25, height=3), make_cue_reading(0, 2, smile=0), *gestures]
    )
    assert [list(row.items())[-4:] for row in parse_csv(text)] == [
        [("gesture", ""), ("frown", "0.25"), ("smile", ""), ("cue.height", "3")],
        [("gesture", "nod blink"), ("frown", ""), ("smile", "0"), ("cue.height", "")],
    ]


def test_table_has_line_per_gesture():
    assert TableFormat(CUSTOM_VOCABULARY).format_frame(1, [Gesture(t=2, person=1, name="nod")]).split() == [
        "2.00",
        "1",
        "gesture:",
        "nod",
    ]


def test_summary_gives_means_seconds_and_counts_in_every_format():
    totals = Totals(Spans("a.mp4"))
    totals.add(
        0, [make_cue_reading(0, frown=0.5), make_cue_reading(0, 2, frown=0)], [Gesture(t=0, person=2, name="nod")]
    )
    totals.add(1, [make_cue_reading(1, frown=0.1)], [])
    totals.add(2, [make_cue_reading(2, frown=0.9)], [Gesture(t=2, person=1, name="blink")])
    totals.add(5, [make_cue_reading(5)], [])
    names = ("person", "frown_mean", "frown_s", "smile_mean", "smile_s", "nod_count", "blink_count")
    lines = [json.loads(line) for line in JsonLinesFormat(CUSTOM_VOCABULARY).format_summary(totals).splitlines()]
    assert [[line[name] for name in names] for line in lines] == [
        ["primary", 0.5, 4, None, None, 0, 1],
        [1, 0.5, 4, None, None, 0, 1],
        [2, 0, 0, None, None, 1, 0],
    ]
    first = parse_csv(
        CsvFormat(CUSTOM_VOCABULARY).format_header(True) + CsvFormat(CUSTOM_VOCABULARY).format_summary(totals)
    )[0]
    assert [first[name] for name in names] == ["primary", "0.5", "4.0", "", "", "0", "1"]
    details = [
        " ".join(line.split()) for line in TableFormat(CUSTOM_VOCABULARY).format_summary(totals).splitlines()[1:4]
    ]
    assert details == ["mean: frown 0.50", "seconds: frown 4.0", "gestures: blink 1"]
