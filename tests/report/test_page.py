import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from html.parser import HTMLParser

import pandas as pd
import pytest
from made_up import clinics, pick

import sitefold as sf
from sitefold.report.page import report_html, split_files
from sitefold.report.pooling import pool_files
from sitefold.report.simulation import simulation_files
from sitefold.validation.description.study import study_facts


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.rows = [], [], []
        self._hidden = False
        self.feed(html)
        self.text = " ".join("".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._hidden = tag == "style"
        self.texts.append("" if tag == "code" else " ")

    def handle_data(self, data):
        if not self._hidden:
            self.texts.append(data)

    def values(self, attribute):
        return [found[attribute] for _, found in self.tags if attribute in found]


def test_a_page_stands_alone_and_shows_no_raw_values(page):
    read = Page(page)
    ids = read.values("id")
    assert len(ids) == len(set(ids))
    for link in read.values("href") + read.values("xlink:href") + re.findall(r"url\((.*?)\)", page):
        assert link.startswith("data:") or link.removeprefix("#") in ids
    assert "http:" not in page
    assert not read.values("src")
    assert "script" not in {tag for tag, _ in read.tags}
    assert not re.search(r"\bnan\b|NaN|<NA>|</?code|\binf\b|[{}]|\.\.| \.( |$)", read.text)
    assert read.text.index("Does it rank") < read.text.index("Performance of")
    assert "compliant" not in read.text


def test_the_notebook_styles_only_its_own_box(result):
    html = result._repr_html_()
    rules = re.findall(r"([^{}]+)\{", re.search(r"(?s)<style>(.*)</style>", html)[1])
    assert all(each.strip().startswith(".sitefold-result") for rule in rules for each in rule.split(","))
    assert "How far off" in html


@pytest.mark.parametrize("name", ["binary", "survival", "estimator", "score"])
def test_a_loaded_result_gives_the_same_page(name, results, tmp_path):
    results(name).save(tmp_path)
    assert report_html(replace((loaded := sf.load_result(tmp_path)._results).shared, model=loaded.model)) == (
        tmp_path / "report.html"
    ).read_text(encoding="utf-8")


def test_results_json_alone_gives_a_page(results, tmp_path):
    results("binary").save(tmp_path)
    (tmp_path / "model.json").unlink()
    assert "Coefficients of the final model" in report_html(sf.load_result(tmp_path)._results)


def test_threads_make_the_same_page(results, pages):
    with ThreadPoolExecutor(2) as threads:
        made = list(threads.map(report_html, [results("sparse")._results] * 2))
    assert made == [pages("sparse")] * 2


def test_the_tables_show_the_results_numbers(results, pages):
    result, text = results("binary"), Page(pages("binary")).text
    for row in (
        pick(result.summary, model="random-intercept", metric="auc", scope="within_site"),
        pick(result.sites, model="random-intercept", metric="oe", site="S3"),
        pick(result.tables["targets"], target="random", metric="auc", scope="overall"),
        pick(result.tables["optimism"], model="logistic", metric="auc"),
    ):
        assert f"{row['estimate']:.2f} ({row['lower']:.2f} to {row['upper']:.2f})" in text


def test_two_stage_results_show_only_where_sites_are_large(results, pages):
    assert results("binary").facts["models"]["random-intercept"]["two_stage_shown"]
    assert "Two-stage mean" in pages("binary")
    assert "Two-stage mean" not in pages("many-sites")
    assert "two-stage meta-analysis is not shown" in pages("many-sites")


def test_every_site_is_listed_with_the_reason_for_an_undefined_value(pages):
    text = Page(pages("sparse")).text
    assert re.search(r"S0 \d+ 0 \N{EN DASH} .{0,40} No events", text)
    assert re.search(r"S1 \d+ \d+ \N{EN DASH} .{0,40} Only events", text)
    assert "alone 1 " in text


def test_a_long_table_says_where_the_rest_is(pages):
    assert "100 more rows are in sites.csv" in pages("many-sites")
    assert len(pages("many-sites")) < 1_000_000


def test_the_methods_say_what_was_run(pages):
    text = Page(pages("binary")).text
    for words in (
        "internal-external",
        "random intercept for each site",
        "20 bootstrap resamples",
        "marginal",
    ):
        assert words in text[text.index("Methods") : text.rindex("Results")]
    assert "bootstrap" not in Page(pages("future")).text
    assert "without refitting" in pages("score")
    assert "Equation" not in pages("score")
    assert "For LogisticRegression, oversampling moved the O:E ratio" in pages("estimator")


def test_tripod_cluster_has_all_19_items(pages):
    checklist = pages("binary").partition("TRIPOD-Cluster checklist</b>")[2]
    assert {int(item) for item in re.findall(r'<tr><td class="word">(\d+)', checklist)} == set(range(1, 20))


def test_a_changed_primary_metric_is_reported(tmp_path):
    study = sf.Study(clinics(3, 40), outcome="y", site="site")
    sf.validate(study, "age", out=tmp_path)
    assert "was changed" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    sf.validate(study, "age", primary="auc", out=tmp_path)
    assert "used log loss, and this one uses C-statistic" in (tmp_path / "report.html").read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"target": "next-visit", "model": "random-intercept", "add_means": True},
        {"target": "new-patient", "model": "random-intercept", "cluster": "patient", "bootstrap": 20},
        {"target": "new-patient", "fold_column": "patient"},
    ],
)
def test_no_patient_identifier_or_path_is_in_what_is_sent_around(options, tmp_path):
    data = tmp_path / "private folder" / "data.csv"
    data.parent.mkdir()
    clinics(3, 40, visits=4).to_csv(data, index=False)
    study = sf.Study(data, outcome="y", patient="patient", time="day", horizon=0)
    sf.validate(study, "age + stage", out=tmp_path / "out", **options)
    for name in ("report.html", "results.json", "model.json"):
        content = (tmp_path / "out" / name).read_text(encoding="utf-8")
        assert not re.search(r"(?i)PID\d|private folder", content), name


def test_hostile_names_stay_text(pages, results, hostile_names):
    for html in (pages("hostile"), results("hostile")._repr_html_()):
        read = Page(html)
        assert not {"script", "u", "i"} & {tag for tag, _ in read.tags}
        assert not read.values("onload")
        assert not re.search("[\x1b\u202e]", html)
        assert "_$first$ <u>" in read.text
    drawn = Page("".join(re.findall(r"(?s)<svg.*?</svg>", pages("hostile")))).text
    for name in [*hostile_names[:-1], r"esc\x1b[31m\u202e", "_second", "[red]third"]:
        assert name in drawn


def test_the_page_of_a_split_shows_its_leaks():
    study = sf.Study(clinics(visits=3), outcome="y", site="site", patient="patient")
    for target, leaks in (("new-site", False), ("random", True)):
        audit = sf.split(study, "age", target=target).audit
        text = Page(split_files(audit, "How.", ["A note."], study_facts(study))["report.html"].decode()).text
        assert "How. A note." in text
        assert len(re.findall(r"both training and test \d+ of \d+ \d+ A leak", text)) == 2 * leaks


def test_the_page_of_a_simulation():
    simulation = sf.simulate(runs=2, icc=[0.1, 0.3], clusters=25)
    files = simulation_files(simulation)
    assert files["calibration.png"].startswith(b"\x89PNG")
    assert files["risk.png"].startswith(b"\x89PNG")
    slope = pick(simulation.table, icc=0.3, method="zero")["slope"]
    assert re.search(rf"Effect set to 0 0\.3 \S+ \S+ {slope:.3f}", Page(files["report.html"].decode()).text)


def chromium_log(path, folder):
    """What the page wrote to the console, and its DOM. The page's policy reports there any attempt to load."""
    if not (
        chromium := next(
            filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
        )
    ):
        pytest.skip("needs chromium on PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --enable-logging=stderr --dump-dom"
    root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [chromium, *flags.split(), *["--no-sandbox"] * root, f"--user-data-dir={folder}", path.as_uri()]
    # No name resolves, so nothing can leave the machine.
    command.insert(1, "--host-resolver-rules=MAP * ~NOTFOUND")
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return [line for line in done.stderr.splitlines() if "CONSOLE" in line], done.stdout


@pytest.mark.parametrize("name", ["hostile", "many-sites"])
def test_chromium_opens_the_page_without_a_request_or_an_error(name, pages, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(pages(name), encoding="utf-8")
    console, document = chromium_log(path, tmp_path / "profile")
    assert console == []
    assert document.count("<svg") == pages(name).count("<svg") > 3


def test_chromium_would_report_a_request_and_a_broken_figure(pages, tmp_path):
    path = tmp_path / "report.html"
    broken = pages("score-tiny").replace("<main>", '<main><img src="logo.png"><svg><path d="M nan"/></svg>')
    path.write_text(broken, encoding="utf-8")
    console = " ".join(chromium_log(path, tmp_path / "profile")[0])
    assert "logo.png" in console
    assert "attribute d" in console


def test_the_page_of_a_meta_analysis():
    published = pd.DataFrame({"auc": [0.7, 0.75, 0.82, 0.66, 0.9], "se": [0.02, 0.03, 0.02, 0.04, None]})
    pooled = sf.pool(published, metric="auc", estimate="auc", se="se")
    text = Page(pool_files(pooled.summary, pooled.studies, "auc")["report.html"].decode()).text
    row = pooled.summary.iloc[0]
    assert (
        f"The pooled C-statistic is {row['estimate']:.2f} (95% CI {row['lower']:.2f} to {row['upper']:.2f})"
        in text
    )
    assert f"from {row['pi_lower']:.2f} to {row['pi_upper']:.2f}" in text
    assert "4 of 5 studies" in text
