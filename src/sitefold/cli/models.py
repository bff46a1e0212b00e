"""The commands that start from a saved model."""

import warnings
from pathlib import Path
from typing import Any

from sitefold.cli.screen import show, show_notes, working
from sitefold.errors import counted, listed
from sitefold.files.write import csv_writer, write_file
from sitefold.validation.model import Model


def predict(
    path: Path, data: Path, out: Path, site: str | None, history: Path | None, reading: dict[str, Any]
) -> None:
    with working(), warnings.catch_warnings(action="ignore", category=UserWarning):
        predictions = Model.load(path).predict(data, site=site, history=history, **reading)
    write_file(
        out, csv_writer(predictions), inputs=[*_model_files(path), data, *([history] if history else [])]
    )
    show_notes(predictions.attrs["notes"])
    kinds = listed(f"{count:,} {kind}" for kind, count in predictions["kind"].value_counts().items())
    show(f"{counted(len(predictions), 'prediction')} ({kinds}): {out}")


def update(
    path: Path, data: Path, out: Path, method: str | None, site: str | None, reading: dict[str, Any]
) -> None:
    with working():
        before = Model.load(path)
        model = before.update(data, method=method, site=site, **reading)
    model.save(out, inputs=(*_model_files(path), data))
    show_notes(model.notes[len(before.notes) :])
    for each in model.adaptations:
        where = "every row" if each.site is None else f"site {each.site}"
        show(f"Adapted for {where} from {counted(each.n, 'row')}: {each.describe(model.equation)}.")
    show(f"Model: {out}")


def _model_files(path: Path) -> list[Path]:
    file = path / "model.json" if path.is_dir() else path
    return [file, file.with_suffix(".skops")]
