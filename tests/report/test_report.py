"""The HTML report: its axes, and what its plots show."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridgefill.report.axes import number_axis
from bridgefill.report.charts import Chart


@given(st.floats(-1e7, 1e7), st.floats(1e-4, 1e7) | st.just(0))
def test_an_axis_has_distinct_labels_that_say_where_they_stand(low, span):
    axis = number_axis(low, low + span)
    values, labels = zip(*axis.ticks)
    assert 2 <= len(set(labels)) == len(labels) <= 6
    places = axis.place([float(label.replace(",", "")) for label in labels])
    assert places == pytest.approx(axis.place(values), abs=1e-3)
    assert ((places > -1e-3) & (places < 1.001)).all()


def test_a_long_line_is_thinned_without_losing_a_spike():
    x, y = np.arange(100_000.0), np.zeros(100_000)
    y[54_321] = 1
    chart = Chart(number_axis(0, 1e5), number_axis(0, 1), (400, 100))
    chart.line("measured", x, y)
    [(_, path)] = chart.marks
    assert path.count(",") <= 802
    assert re.findall(r"([\d.]+),0\.0", path) == ["217.0"]


def section(page, heading):
    return page.split(f"<h2>{heading}</h2>")[1].split("<h2>")[0]


def test_the_report_shows_faults_and_the_least_certain_fill(cli, truth):
    noise = np.random.default_rng(0).normal(size=len(truth))
    frame = truth[["air"]].assign(noise=noise)
    frame.loc["2025-04-03 06:00":"2025-04-03 11:50", "air"] = -127.0
    frame.loc["2025-04-05 12:00":"2025-04-05 12:50", "air"] = np.nan
    frame.loc["2025-04-08 12:00":"2025-04-08 12:10", "noise"] = np.nan
    frame.to_csv("in.csv", float_format="%.2f")
    flags = "--method linear --report out.html --draws 5"
    cli("recover", "in.csv", "-o", "out.csv", *flags.split())
    page = Path("out.html").read_text("utf-8")
    assert "<td>stuck</td><td>2025-04-03T06:00:00</td>" in section(page, "Faults")
    assert 'class="line dots fault"' in section(page, "The whole record")
    assert re.findall("<b>(.*?)</b>", section(page, "The least certain fills")) == ["noise", "air"]
    longest = section(page, "The longest fills").split("<figure>")[1]
    assert "<b>air</b> <small>1 h from 2025-04-05T12:00:00" in longest
    assert longest.count('class="line draw"') == 3

    # Read a fill off the plot by its axes, as a person would.
    heights, labels = np.array(re.findall(r'x="-7" y="([\d.]+)".*?>(.*?)<', longest), float).T
    x, y = map(float, re.search(r'"line fill" d="M([\d.]+),([\d.]+)', longest).groups())
    value = np.polyval(np.polyfit(heights, labels, 1), y)
    assert value == pytest.approx(pd.read_csv("out.fills.csv")["value"][0], abs=0.03)
    assert float(re.search(r'x="([\d.]+)"[^>]*>12:00<', longest)[1]) == pytest.approx(x, abs=0.2)
