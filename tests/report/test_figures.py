import re
import shutil
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from made_up import pick
from matplotlib.font_manager import fontManager

import sitefold as sf
from sitefold.report.export import journal_files
from sitefold.report.plots.canvas import as_bytes


def test_the_forest_draws_each_sites_estimate_beside_its_name(results):
    result = results("binary")
    axes = result.figure("forest", model="logistic").axes[0]
    names = {
        round(text.get_position()[1]): text.get_text() for text in axes.texts if text.get_text()[0] == "S"
    }
    (squares,) = (line for line in axes.lines if line.get_marker() == "s")
    assert len(squares.get_xydata()) == 6
    for estimate, place in squares.get_xydata():
        assert estimate == pick(result.sites, model="logistic", metric="auc", site=names[place])["estimate"]


def test_the_calibration_plot_draws_the_curve(results):
    result = results("continuous")
    curve = result.tables["calibration_curve"][["predicted", "observed"]].to_numpy()
    assert any(
        np.array_equal(line.get_xydata(), curve) for line in result.figure("calibration").axes[0].lines
    )


@pytest.mark.parametrize("name", ["binary", "hostile", "many-sites"])
def test_no_text_is_cut_off(name, results):
    result = results(name)
    for each in result.figure_names:
        figure = result.figure(each)
        with warnings.catch_warnings(action="ignore"):
            left, bottom, right, top = figure.get_tightbbox().extents
        width, height = figure.get_size_inches()
        assert min(left, bottom, width - right, height - top) > -0.02, each


def test_an_unknown_figure_or_model_is_refused(results):
    with pytest.raises(sf.InputError, match=r"no figure 'forrest'\. Did you mean 'forest'"):
        results("binary").figure("forrest")
    with pytest.raises(sf.InputError, match="no model 'logit'"):
        results("binary").figure("forest", model="logit")
    assert "forest" not in results("no-site").figure_names
    assert "decision_curve" not in results("continuous").figure_names


def test_a_figure_shows_in_a_notebook_and_leaves_the_users_settings_alone(results):
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        image, _ = results("sparse").figure("folds")._repr_png_()
        assert matplotlib.rcParams["font.size"] == 30
    assert image == results("sparse").figure("folds")._repr_png_()[0]
    assert image.startswith(b"\x89PNG")


def test_making_a_figure_does_not_start_pyplot():
    code = "import sys, sitefold.report.plots.canvas as c\nwith c.styled(): c.panels(1, 1)\n"
    subprocess.run([sys.executable, "-c", code + "assert 'matplotlib.pyplot' not in sys.modules"], check=True)


def test_files_for_a_journal(results, tmp_path):
    result = results("score")
    result.save(tmp_path, figures=["svg", "pdf", "png"])
    for name in result.figure_names:
        for suffix, start in (("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")):
            assert (tmp_path / "figures" / f"{name}.{suffix}").read_bytes().startswith(start)
    assert all((tmp_path / "tables" / f"{name}.csv").exists() for name in result.tables)
    first = pd.read_csv(tmp_path / "tables" / "table_01.csv").set_index("Measure")
    auc = pick(result.summary, model="risk", metric="auc", scope="overall")
    assert (
        first.loc["C-statistic", "All patients"]
        == f"{auc['estimate']:.2f} ({auc['lower']:.2f} to {auc['upper']:.2f})"
    )
    with pytest.raises(sf.InputError, match="not jpg"):
        journal_files(result._results, result._results.shared, ["jpg"])


@pytest.mark.parametrize("name", ["many-sites", "estimator"])
def test_every_file_that_the_page_names_is_saved(name, results, pages):
    named = set(re.findall(r"tables/\w+\.csv", pages(name)))
    assert named
    assert named <= set(journal_files(results(name)._results, results(name)._results.shared, []))


@pytest.mark.skipif(not any("CJK" in font.name for font in fontManager.ttflist), reason="needs a CJK font")
def test_japanese_names_have_glyphs_in_saved_figures(results, tmp_path):
    figure = results("hostile").figure("forest")
    with warnings.catch_warnings(action="error"):
        as_bytes(figure, "png", dpi=50)
        (tmp_path / "forest.pdf").write_bytes(as_bytes(figure, "pdf"))
    if shutil.which("pdftotext"):
        done = subprocess.run(
            ["pdftotext", tmp_path / "forest.pdf", "-"], capture_output=True, encoding="utf-8"
        )
        assert "東京大学病院" in done.stdout
        assert "$x^2$" in done.stdout
        assert not done.stderr
