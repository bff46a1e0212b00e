"""What keeps the suite quick."""

import gc
import os

import pytest

# The workers of pytest-xdist already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _figures_only_where_asked(request, monkeypatch):
    """Drawing takes most of the time of saving a result, so pages have figures only in report/ and under `draws`."""
    if request.path.parent.name == "report" or request.node.get_closest_marker("draws"):
        return
    from sitefold.report.blocks import Chart
    from sitefold.report.drawing import Drawing

    def blank(drawing):
        if request.node.get_closest_marker("sketches"):
            drawing.figure()
        return Chart(drawing.title, drawing.caption, "<svg></svg>")

    monkeypatch.setattr(Drawing, "chart", blank)
