"""The HTML report, rendered in Chromium."""

import json
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from behaviors import Behavior
from behaviors.replay import replay_recording
from hci.analysis.file_analyzer import AnalysisOptions, FileAnalyzer
from hci.analysis.job import run_job
from hci.analysis.report import html
from hci.analysis.report.data import DURATION, MetricKey
from recognizer import Settings
from recognizer.errors import InputError
from recognizer.script import play_script
from tests.faces import CLIP
from tests.hci.analysis.recorded import make_recorded_run, make_signal, save_recording
from tests.media import run_ffmpeg
from tests.webcams import launch_chromium, open_page

QUIZ_BEHAVIOR = {
    "name": "quiz",
    "states": ["thinking", "stuck"],
    "transitions": [
        {"from": "thinking", "to": "stuck", "when": {"cue": "upset", "for": 2}, "do": "hint"},
        {"from": "stuck", "to": "thinking", "when": {"signal": "answered"}},
    ],
}
MARKERS = (
    make_signal(2, "asked", behavior="a"),
    make_signal(2, "asked", behavior="b"),
    make_signal(8, "answered"),
    make_signal(12, "asked"),
)
LESSON_RECORDING = make_recorded_run("neutral 3, angry 4, nod, happy 5, sad 1, neutral 1, absent 6", *MARKERS)


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as launch:
        yield launch()


def generate_report(directory, *files, behavior=None, overwrite=False):
    if behavior:
        (directory / "b.yaml").write_text(json.dumps(behavior))
    behaviors = [directory / "b.yaml"] if behavior else []
    options = AnalysisOptions(Settings(), format=None)
    run_job(
        list(map(str, files)), options, report=directory / "out.html", behaviors=behaviors, overwrite=overwrite, jobs=1
    )
    return directory / "out.html"


def open_report(browser, report, **options):
    page = open_page(browser, **options)
    page.requests = []
    page.on("request", lambda request: page.requests.append(request.url))
    page.goto(report.as_uri())
    page.wait_for_selector(".lane text")
    return page


def read_table(page, heading):
    """Return each row of the tables under `heading` as {column name: the cell's text lines}."""
    script = "rows => rows.map(row => [...row.cells].map(cell => [...cell.childNodes].map(node => node.textContent)))"
    merged_rows = defaultdict(dict)
    for table in page.locator(f":is(h2, h3):text-is('{heading}') ~ div:has(table)").first.locator("table").all():
        names = table.locator("thead tr").last.locator("th").all_text_contents()
        for index, row in enumerate(table.locator("tbody tr, tfoot tr").evaluate_all(script)):
            merged_rows[index].update(zip(names, row, strict=True))
    return list(merged_rows.values())


def hover_at_time(page, t, end):
    """Move the pointer to time `t` on a chart that ends at `end`, and return the tooltips by lane title."""
    box = page.locator(".lane svg").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * t / end, box["y"] + 40)
    script = "lanes => lanes.map(lane => [lane.firstChild.textContent, lane.lastChild.textContent])"
    return dict(page.locator(".lane").evaluate_all(script))


def test_recording_report_has_chart_markers_decisions_and_totals(browser, tmp_path):
    file = save_recording(tmp_path / "lesson.jsonl", LESSON_RECORDING)
    page = open_report(browser, generate_report(tmp_path, file, behavior=QUIZ_BEHAVIOR))
    rows = read_table(page, "Between markers")
    assert [
        (row["from marker"][0], row["length"][0], row["upset"][0], row["nod"][0], row["hint"][0]) for row in rows
    ] == [
        ("the start", "2.0 s", "0 s", "0", "0"),
        ("asked", "6.0 s", "4.0 s", "1", "1"),
        ("answered", "4.0 s", "0 s", "0", "0"),
        ("asked", "8.1 s", "1.0 s", "0", "0"),
        ("Whole file", "20.1 s", "5.0 s", "1", "1"),
    ]
    asked_row = read_table(page, "After each kind of marker")[0]
    assert (asked_row["marker"], asked_row["upset"][0], asked_row["stuck"]) == (
        ["asked", "2 times"],
        "5.0 s",
        ["3.0 s"],
    )
    decisions = [(float(row["time"][0][2:]), row["why"][0]) for row in read_table(page, "Decisions")]
    replayed = replay_recording(Behavior.parse(QUIZ_BEHAVIOR), tmp_path / "lesson.jsonl")
    assert decisions == [(decision.t, decision.reason) for decision in replayed]

    tooltips = hover_at_time(page, 6, 20.1)
    assert (tooltips["primary"], tooltips["state"], tooltips["scores"][:5]) == ("angry", "stuck", "angry")
    assert float(tooltips["upset"]) > 0.5 > float(tooltips["smile"])
    assert hover_at_time(page, 8, 20.1)["markers"] == "answered"
    assert (hover_at_time(page, 18, 20.1)["primary"], hover_at_time(page, 18, 20.1)["upset"]) == ("absent", "")

    hover_at_time(page, 5, 20.1)
    page.mouse.down()
    hover_at_time(page, 10, 20.1)
    page.mouse.up()
    assert page.inner_text("output") == "0:05.0 to 0:10.0"
    page.get_by_text("0:08.0 to 0:12.0").first.click()
    assert page.inner_text("output") == "0:07.8 to 0:12.2"
    assert (page.console_errors, [url for url in page.requests if not url.startswith("blob:")]) == ([], [page.url])


def test_mixed_inputs_are_summed_without_images_and_fit_phone_viewport(browser, tmp_path):
    files = [save_recording(tmp_path / f"{name * 60}.jsonl", LESSON_RECORDING) for name in "ab"]
    files += [run_ffmpeg("-i", CLIP, "-t", 1, "-preset", "ultrafast", tmp_path / "c.mp4")]
    files += [run_ffmpeg("-i", CLIP, "-frames", 1, tmp_path / "d.png"), tmp_path / "gone.mp4"]
    page = open_report(browser, generate_report(tmp_path, *files), viewport={"width": 360, "height": 700})
    *_, video, photo, total = read_table(page, "Across files")
    assert (video["file"][0], video["length"], photo["emotions"][1]) == ("c.mp4", ["1.0 s"], "neutral 100%")
    assert (total["length"], total["upset"][0], total["nod"]) == (["41.2 s"], "10.0 s", ["2"])
    assert read_table(page, "After each kind of marker")[0]["marker"] == ["asked", "4 times"]
    assert "gone.mp4: no such file" in page.inner_text(".notes")
    page.wait_for_selector("#file-3 [data-series=upset]")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert (page.locator("img, image, video, canvas").count(), page.console_errors) == (0, [])


def test_markup_in_names_and_reasons_is_escaped(browser, tmp_path):
    markup = '</template></script><img src=x onerror="alert(1)">&amp;'
    decision_fields = {"t": 1, "behavior": markup, "reason": markup}
    state_change = {"type": "state.changed", "state": markup, "previous": markup, **decision_fields}
    messages = make_recorded_run(
        "sad 3", {"type": "action", "name": markup, **decision_fields}, state_change, make_signal(1, f"{markup}\u202e")
    )
    page = open_report(browser, generate_report(tmp_path, save_recording(tmp_path / "&lt;b&gt; 'é'.jsonl", messages)))
    assert page.inner_text("h1") == "&lt;b&gt; 'é'.jsonl"
    assert read_table(page, "Between markers")[1]["from marker"][0] == markup + r"\u202e"
    assert read_table(page, "Decisions")[0]["why"] == [markup]
    assert page.locator("svg text", has_text=markup).count() == 3
    assert (page.locator("img").count(), page.console_errors) == (0, [])


def test_long_table_is_truncated_with_notice_and_totals_include_all_rows(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(html, "MAX_TABLE_ROWS", 5)
    messages = make_recorded_run("sad 30", *(make_signal(index / 10, "step") for index in range(1, 300)))
    page = open_report(browser, generate_report(tmp_path, save_recording(tmp_path / "a.jsonl", messages)))
    assert len(read_table(page, "Between markers")) == 6
    assert "first 5 of 300 rows" in page.inner_text(".truncation-notice")
    assert read_table(page, "After each kind of marker")[0]["marker"] == ["step", "299 times"]


def test_long_gap_does_not_increase_file_size(tmp_path):
    report = generate_report(
        tmp_path,
        save_recording(tmp_path / "a.jsonl", make_recorded_run("sad 60"), make_recorded_run("happy 60", start=1e9)),
    )
    assert report.stat().st_size < 50_000


def test_existing_report_is_replaced_only_with_overwrite(tmp_path):
    file = save_recording(tmp_path / "a.jsonl", make_recorded_run("sad 1"))
    content = generate_report(tmp_path, file).read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        generate_report(tmp_path, file)
    assert generate_report(tmp_path, file, overwrite=True).read_bytes() == content


def read_summary(page):
    return dict(zip(*(page.locator(f".summary {tag}").all_text_contents() for tag in ("dt", "dd")), strict=True))


def test_simultaneous_signals_are_each_counted_once(browser, tmp_path):
    signals = [make_signal(1, "died", behavior=behavior, app=1) for _ in range(3) for behavior in "ab"]
    file = save_recording(tmp_path / "a.jsonl", make_recorded_run("sad 2", *signals))
    page = open_report(browser, generate_report(tmp_path, file))
    assert read_summary(page)["markers"] == "3"
    assert hover_at_time(page, 1, 2.1)["markers"] == "died ×3"


def test_recorded_and_replayed_actions_are_counted_separately(browser, tmp_path):
    action = {"type": "action", "t": 1, "behavior": "live", "name": "wave"}
    file = save_recording(tmp_path / "a.jsonl", make_recorded_run("sad 3", action, action))
    summary = read_summary(open_report(browser, generate_report(tmp_path, file, behavior=QUIZ_BEHAVIOR)))
    assert (summary["recorded actions"], summary["replayed action"]) == ("2", "1")


def test_behavior_that_never_fired_shows_zero_and_one_that_never_ran_shows_dash(browser, tmp_path):
    checkpoint = {"type": "checkpoint", "t": 0, "behavior": "live", "app": 1, "memory": {"state": "idle"}}
    files = [
        save_recording(tmp_path / "a.jsonl", make_recorded_run("happy 2", checkpoint)),
        save_recording(tmp_path / "b.jsonl", make_recorded_run("happy 2")),
    ]
    page = open_report(browser, generate_report(tmp_path, *files, behavior=QUIZ_BEHAVIOR))
    rows = read_table(page, "Across files")[:2]
    assert [(row["hint"], row["any"], row["idle"]) for row in rows] == [
        (["0"], ["0"], ["2.1 s"]),
        (["0"], ["–"], ["–"]),
    ]
    assert read_summary(page)["replayed actions"] == "0"
    assert "quiz: ran, but never changed state" in page.inner_text("#file-2")


def test_group_has_totals_for_each_person(browser, tmp_path):
    upset_readings = [
        line | {"person": 2, "primary": False} for line in make_recorded_run("angry 3") if line["type"] == "reading"
    ]
    file = save_recording(tmp_path / "a.jsonl", make_recorded_run("happy 6", *upset_readings))
    page = open_report(browser, generate_report(tmp_path, file))
    assert [(row["person"][0], row["emotions"][1], row["upset"][0]) for row in read_table(page, "Each person")] == [
        ("person 1", "happy 100%", "0 s"),
        ("person 2", "angry 100%", "3.0 s"),
    ]
    assert read_table(page, "Totals")[0][""] == ["Whole file", "primary person only"]
    assert read_summary(page)["upset (primary person only)"] == "0.0 s"


def test_decisions_beyond_row_limit_keep_their_reasons(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(html, "MAX_TABLE_ROWS", 5)
    actions = ({"type": "action", "t": t, "behavior": "b", "name": "a", "reason": f"reason {t}"} for t in range(12))
    file = save_recording(tmp_path / "a.jsonl", make_recorded_run("sad 12", *actions))
    page = open_report(browser, generate_report(tmp_path, file))
    page.get_by_text("2 more decisions, 0:10.0 to 0:11.0").click()
    assert page.get_by_text("reason 11").is_visible()
    assert page.locator("td.reason").count() == 12


def test_totals_with_many_columns_fit_1280_pixels(browser, tmp_path):
    states = [f"state_{'long' * (index % 6)}_{index}" for index in range(14)]
    transitions = [{"from": a, "to": b, "when": {"after": 1}, "do": f"to_{b}"} for a, b in pairwise(states)]
    behavior = {"name": "long_name_" * 6, "states": states, "transitions": transitions}
    file = save_recording(tmp_path / "a.jsonl", LESSON_RECORDING)
    report = generate_report(tmp_path, file, behavior=behavior)
    page = open_report(browser, report, viewport={"width": 1280, "height": 9000})
    assert set(states) < set(read_table(page, "Between markers")[0])
    overflows = page.locator(".scroll").evaluate_all("boxes => boxes.map(box => box.scrollWidth - box.clientWidth)")
    assert len(overflows) > 3 and not any(overflows)


def test_short_outage_breaks_curve_of_long_recording(browser, tmp_path):
    runs = make_recorded_run("sad 5"), make_recorded_run("sad 5", start=25), make_recorded_run("sad 5", start=3600)
    page = open_report(browser, generate_report(tmp_path, save_recording(tmp_path / "a.jsonl", *runs)))
    assert page.get_attribute("[data-series=upset] .line", "d").count("M") == 3


def test_hub_restart_is_gap_of_real_length_in_curves_and_states(browser, tmp_path):
    runs = make_recorded_run("sad 5", started=1000), make_recorded_run("sad 5", name="b", started=1015)
    file = save_recording(tmp_path / "a.jsonl", *runs)
    page = open_report(browser, generate_report(tmp_path, file, behavior=QUIZ_BEHAVIOR))
    tooltips = hover_at_time(page, 10, 20.1)
    assert (tooltips["primary"], tooltips["upset"], tooltips["state"]) == ("unseen", "", "")
    assert page.get_attribute("[data-series=upset] .line", "d").count("M") == 2


def test_analyses_of_videos_with_same_name_are_named_by_their_files(browser, tmp_path):
    lines = [message.model_copy(update={"source": "take.mp4"}).model_dump_json() for message in play_script("sad 1")]
    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    page = open_report(browser, generate_report(tmp_path, tmp_path / "a.jsonl", tmp_path / "b.jsonl"))
    assert page.locator(".file h2").all_text_contents() == ["take.mp4 in a.jsonl", "take.mp4 in b.jsonl"]


def build_report_data(file):
    options = AnalysisOptions(Settings(), format=None, report=True)
    return next(result for result in FileAnalyzer(options, None).analyze_file([file]) if hasattr(result, "segments"))


@pytest.mark.parametrize(("flags", "person_count", "expects_action"), [([], 2, False), (["--single-user"], 1, True)])
def test_single_user_flag_applies_to_recorded_people_and_behavior(tmp_path, flags, person_count, expects_action):
    transition = {"from": "a", "when": {"emotion": "angry", "share": "50%", "window": 60}, "do": "take_a_break"}
    (tmp_path / "b.yaml").write_text(json.dumps({"name": "b", "states": ["a"], "transitions": [transition]}))
    save_recording(tmp_path / "a.jsonl", make_recorded_run("angry 20, absent 1.5, angry 20"))
    command = [sys.executable, "-m", "hci", "analyze", "a.jsonl", "--summary", "--report=a.html", "--behavior=b.yaml"]
    assert len(subprocess.check_output([*command, *flags], cwd=tmp_path).splitlines()) == 1 + person_count
    assert ('"action">take_a_break' in (tmp_path / "a.html").read_text(encoding="utf-8")) == expects_action


def test_concurrent_apps_get_separate_lanes_and_sequential_apps_share_one(tmp_path):
    def make_checkpoint(t, app):
        return {"type": "checkpoint", "t": t, "behavior": "b", "app": app, "memory": {"state": f"s{app}"}}

    stop_message = {"type": "behavior.stopped", "t": 2, "behavior": "b", "app": 1}
    lanes = build_report_data(
        save_recording(
            tmp_path / "a.jsonl",
            make_recorded_run(
                "sad 4", make_checkpoint(0, 1), make_checkpoint(1, 2), stop_message, make_checkpoint(3, 3)
            ),
        )
    ).lanes
    assert [[(span.state, span.start) for span in lane.states] for lane in lanes] == [
        [("s1", 0), ("s3", 3)],
        [("s2", 1)],
    ]
    assert lanes[0].states[0].end == 2


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.floats(0, 9), max_size=6))
def test_markers_partition_totals_without_changing_sums(tmp_path_factory, times):
    directory, script = tmp_path_factory.mktemp("markers"), "sad 2, nod, happy 2, absent 3, angry 2"
    without_markers = build_report_data(save_recording(directory / "a.jsonl", make_recorded_run(script)))
    with_markers = build_report_data(
        save_recording(
            directory / "b.jsonl", make_recorded_run(script, *(make_signal(round(t, 3), "go") for t in sorted(times)))
        )
    )
    assert with_markers.totals == pytest.approx(without_markers.totals)
    assert without_markers.totals[MetricKey("cue_active", "upset")] == pytest.approx(4, abs=0.11)
    for segment in with_markers.segments:
        emotion_s = sum(seconds for key, seconds in segment.totals.items() if key.kind == "emotion")
        assert emotion_s == pytest.approx(segment.totals[DURATION], abs=1e-6)
