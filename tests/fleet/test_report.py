import base64
import json
import os
import re

import numpy as np
import pytest
from rich.console import Console

from risfleet.cli.tables import SITE_COLUMNS, closing_tables
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.run import run
from risfleet.fleet.scenario_files import load_scenario
from risfleet.fleet.summary import summarise
from risfleet.models.runtime import Classifier
from risfleet.reports.beam_figures import beam_figures
from risfleet.reports.charts import Chart, Line
from risfleet.reports.pages import Section, Table, page_html
from risfleet.reports.run_report import run_report

pytestmark = pytest.mark.usefixtures("warm_workers")
NAME = "&lt;b&gt; {{7}} 'a_very_long_name_with_no_place_at_which_a_line_could_break'"
FOLDER = "<script>document.title=1<"
SCENARIO = f"""
codebook = {{ azimuths = 8, azimuth_deg = [-35, 35] }}
observation = {{ probes = 3, checks = 1, search_passes = 1 }}
training = {{ rounds = 6, evaluations = 3, hidden = [8] }}
fine_tuning.rounds = 2
alone.rounds = 2
[[site]]
name = "{NAME}"
surface = {{ rows = 3, columns = 12, pitch_wavelengths = 0.5, bits = 3 }}
transmitter_azimuth_deg = -20
train_samples = 60
test_samples = 40
[[site]]
name = "board"
surface = {{ rows = 4, columns = 4, pitch_wavelengths = 0.5, bits = 1 }}
train_samples = 60
test_samples = 40
"""
MEASURE = """{
  const all = selector => [...document.querySelectorAll(selector)];
  ({
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    headings: all("h1, h2").map(each => each.textContent),
    lines: all(".line").map(each => each.getBoundingClientRect().width),
    labels: all("svg text").map(each => each.getBoundingClientRect().height),
    cut_tables: all(".scroll").filter(each => each.scrollWidth > each.clientWidth).length,
    outside: all("script, link, img, iframe, [href], [src]").length,
  });
}"""
LOADED = "location.protocol === 'file:' && document.readyState === 'complete'"


@pytest.fixture(scope="module")
def scenario_file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("report") / "scenario.toml").write_text(SCENARIO)
    return path


@pytest.fixture(scope="module")
def folder(scenario_file):
    path = scenario_file.with_name(FOLDER if os.name == "posix" else "run")
    run(load_scenario(scenario_file), path, processes=1)
    return path


def test_the_report_shows_the_summarys_figures(folder):
    page, summary = (folder / "report.html").read_text(), json.loads((folder / "summary.json").read_text())
    assert f"<dd>{summary['worst_accuracy']:.1%}</dd>" in page
    for site in summary["sites"]:
        for name, score in site["baselines"].items():
            assert f"{name} ({score['readings']:.4g})</td><td>{score['loss_db']:.3f}<" in page
    assert page.count('<figure class="pattern">') == 2
    assert "local_steps = 10" in page


def test_a_run_ends_by_naming_each_sites_best_method(folder, capsys):
    summary = json.loads((folder / "summary.json").read_text())
    for site in summary["sites"]:
        usable = {"model": site} | {name: site["baselines"][name] for name in ("bayes", "exhaustive")}
        costs_db = {
            name: each["loss_db"] + summary["reading_cost_db"] * each["readings"]
            for name, each in usable.items()
        }
        assert costs_db[site["best_method"]] == min(costs_db.values())
    assert "Best for " in (folder / "report.html").read_text()
    first, second = summary["sites"]
    first["best_method"], second["best_method"], second["baselines"]["bayes"]["readings"] = (
        "model",
        "bayes",
        7.26,
    )
    Console(width=200).print(*closing_tables(summary))
    shown = capsys.readouterr().out
    assert f"Best for {first['name']}: the site's model" in shown
    assert f"Best for {second['name']}: bayes" in shown
    assert " 7.3 " in shown


def test_the_terminal_shows_baselines_that_another_controller_named(folder, capsys):
    summary = json.loads((folder / "summary.json").read_text())
    for site in summary["sites"]:
        site["baselines"]["[/x]"] = site["baselines"]["nearest"]
    del summary["sites"][1]["baselines"]["alone"]
    Console(width=200).print(*closing_tables(summary))
    shown = capsys.readouterr().out
    assert "[/x]" in shown
    assert "alone" not in shown


def views_of(page, browser):
    for width in (340, 1200):
        browser.open(page.as_uri(), width, 600, ready=LOADED)
        yield browser.value(MEASURE)


def test_a_browser_fits_it_to_a_phone_and_keeps_names_as_text(folder, browser):
    for view in views_of(folder / "report.html", browser):
        assert view["overflow"] == view["outside"] == 0
        assert {f"risfleet run: {folder.name}", f"Site {NAME}", "Site board"} < set(view["headings"])
        assert len(view["lines"]) == 3 * 2 + 2 * 4
        assert min(view["lines"]) > 100
        assert min(view["labels"]) > 4


def test_a_usual_table_of_sites_is_whole_on_a_phone(browser, tmp_path):
    table = Table("", ["site", *SITE_COLUMNS], [["opensourceris", "76.4%", "0.063", "368.3", "0.293"]])
    (page := tmp_path / "report.html").write_bytes(page_html("", "", [], [Section("", [], [table])]))
    assert [view["cut_tables"] for view in views_of(page, browser)] == [0, 0]


def test_it_prints_on_a_few_pages(folder, browser):
    browser.open((folder / "report.html").as_uri(), ready=LOADED)
    printed = base64.b64decode(browser.call("Page.printToPDF")["data"])
    assert 1 <= len(re.findall(rb"/Type /Page\b", printed)) <= 3


def test_each_drawn_beam_peaks_where_its_pattern_aims(scenario_file, folder):
    card = Classifier.load(folder / "sites" / f"{NAME}.onnx").card
    _, beams = beam_figures(load_scenario(scenario_file).site_named(NAME).drawing, card)
    assert [line.x[np.argmax(line.y)] for line in beams.lines] == pytest.approx([-35, -15, 15, 35], abs=1.5)
    assert all(-0.5 < max(line.y) <= 1e-3 for line in beams.lines)


def test_a_large_untrained_fleet_of_ready_made_features_gets_a_short_report(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(40.0).reshape(20, 2))
    np.save(tmp_path / "y.npy", np.arange(20) % 2)
    (tmp_path / "s.toml").write_text('[[site]]\ncount = 20\ndata = "x.npy"\nlabels = "y.npy"')
    scenario = load_scenario(tmp_path / "s.toml", {"training.rounds": 0})
    outcome = run_in_memory(scenario)
    models = {site.description.site: site.model for site in outcome.sites.values()}
    page = run_report(
        "many", scenario.as_tables(), summarise(scenario, outcome), [], models, lambda _: None
    ).decode()
    assert page.count("<h2>Site ") == 16
    assert "lowest site" in page
    assert "Test loss" not in page


@pytest.mark.parametrize("values", [[0.0], [5.0, 5.0], [1e-9, 3e-9], [-30.0, 0.0], [2.0, 8e5]])
@pytest.mark.parametrize("log", [False, True])
def test_an_axis_has_a_few_distinct_ticks_whatever_the_values(values, log):
    chart = Chart("", "", "", [Line("", values, values)], log, log)
    labels = [label for _, label in chart.y_axis.ticks()]
    assert 2 <= len(set(labels)) == len(labels) <= 10
    assert all(chart.top <= y <= chart.bottom for _, y in chart.strokes[0].points)
