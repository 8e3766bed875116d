"""The page that a drill writes, from made-up measurements."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from drills import report
from drills.charts import LEFT, RIGHT
from drills.layout import Network
from drills.recorder import Recorder
from drills.timeline import Event
from drills.trace import Trace
from drills.verdict import PlainFigures, Verdict

START_S = 5
VERDICT = Verdict(
    drill="kill-primary",
    server="lapse",
    seconds_without_writes=3,
    writes_acknowledged=1234,
    writes_lost=0,
    dead_keys_read=99,
    dead_keys_seen=0,
    full_syncs=1,
    nodes_equal=True,
    stuck=None,
    timeline=[
        Event(1, "drill", "all is well"),
        Event(7, "drill", "kill node1", True),
        Event(9, "sentinel1", "chooses"),
    ],
)
TRACE = Trace(
    length_s=10,
    lag_s={"node2": [[1, 0], [1.5, 2], [2, 4], [8, 0]], "node3": [[1, 0]]},
    staleness_s={"node2": [[1, 0.1]]},
    writes_per_second=[[1, 500], [1.2, 0]],
    without_writes=[[2, 5]],
)


def render(verdict=VERDICT, trace=TRACE):
    return report.render(verdict, "Kill it.", trace, START_S)


def charts(page):
    found = map(ElementTree.fromstring, re.findall(r"<svg.*?</svg>", page, re.DOTALL))
    return {chart.get("aria-label"): chart for chart in found}


def as_seconds(x):
    return round((float(x) - LEFT) / (RIGHT - LEFT) * TRACE.length_s, 1)


def test_every_chart_marks_the_events_at_their_times():
    drawn = charts(render())
    assert list(drawn) == ["Availability", "Writes", "Lag", "Staleness"]
    for chart in drawn.values():
        marks = {(g.get("class"), g.findtext("title"), as_seconds(g.find("line").get("x1"))) for g in chart.iter("g")}
        assert marks == {("fault", "2. drill: kill node1", 2), ("event", "3. sentinel1: chooses", 4)}


def test_time_without_writes_is_drawn_where_it_was():
    [outage] = charts(render())["Availability"].findall("rect[@class='outage']")
    x, width = float(outage.get("x")), float(outage.get("width"))
    assert (as_seconds(x), as_seconds(x + width)) == (2, 5)


def test_lag_is_drawn_to_scale_and_not_across_a_time_without_figures():
    chart = charts(render())["Lag"]
    value_at = {line.get("y1"): value for value, line in enumerate(chart.findall("line[@class='grid']"))}
    runs = [re.findall(r"(\S+),(\S+)", line.get("points")) for line in chart.findall("polyline[@class='node2']")]
    assert [{as_seconds(x): value_at[y] for x, y in run} for run in runs] == [{1: 0, 1.5: 2, 2: 4}, {8: 0}]
    assert [label.text for label in chart.findall("text[@class='end']")] == ["0 s", "1 s", "2 s", "3 s", "4 s"]


def test_the_verdict_is_stated():
    assert '"passed">passed<' in render()
    page = render(replace(VERDICT, writes_lost=7))
    assert '"failed">FAILED: acknowledged writes were lost<' in page and "7 of 1,234" in page


def test_the_plain_clients_have_their_part_in_the_verdict():
    plain = PlainFigures(50, 0, 0, 0, reads=70, stale_reads=3, errors=1, closed_connections=0, longest_wait_ms=12)
    page = render(replace(VERDICT, plain=plain))
    assert '"failed">FAILED: fresh reads were stale<' in page and "3 of 70" in page and "12 ms" in page
    assert "noticed a planned switch" in render(replace(VERDICT, plain=plain, must_go_unnoticed=True))


def test_text_stays_text_and_nothing_is_loaded():
    markup = '<img src="x">&'
    page = render(replace(VERDICT, stuck=markup, timeline=[Event(6, markup, markup)]))
    assert not re.search(r"<(img|script|link)|url\(|@import", page)
    assert charts(page)["Lag"].findtext("g/title") == f"1. {markup}: {markup}"


def test_a_drill_that_measured_nothing_has_a_report():
    page = render(replace(VERDICT, server="redis"), Trace())
    assert list(charts(page)) == ["Availability", "Writes", "Lag"] and "only whole seconds" in page


@pytest.mark.parametrize(("fields", "lag_s"), [({"lag": 0, "lag_ms": 2500}, 2.5), ({"lag": 1}, 1)])
def test_lag_is_recorded_as_finely_as_the_primary_gives_it(fields, lag_s):
    recorder = Recorder(Network("10.0.0"))
    recorder.note_info("node1", {"role": "master", "slave0": {"ip": "10.0.0.13", **fields}})
    assert {host: list(peaks.values()) for host, peaks in recorder.lag_s.items()} == {"node3": [lag_s]}
