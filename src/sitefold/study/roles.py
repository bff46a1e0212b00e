"""What the user says about the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sitefold.files.table import ReadOptions


@dataclass(frozen=True, kw_only=True)
class Roles(ReadOptions):
    """The keywords of a Study as plain values, so that `Study(data, **asdict(roles))` makes it again."""

    outcome: str | tuple[str, str]
    site: str | None = None
    patient: str | None = None
    time: str | None = None
    label_time: str | None = None
    horizon: str | None = None
    event: str | None = None
    competing: str | None = None
    continuous: bool = False
    available: Mapping[str, str] = field(default_factory=dict)
    ids_restart: bool = False
