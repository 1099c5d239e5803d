"""What the server's owner allowed at the start."""

from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st

from vitviz.models.choice import ModelChoice

_PACKAGE = Path(__file__).parents[1]
HOME = _PACKAGE / "home" if (_PACKAGE / "home").is_dir() else _PACKAGE.parent
"""Where app.py, its settings and its samples are: inside a wheel, or at the top of a checkout."""

LOOPBACK = ("127.0.0.1", "localhost", "::1")
PICTURE_MEGABYTES = 1024


@dataclass(frozen=True)
class Settings:
    models: list[ModelChoice] = field(default_factory=list)
    images: Path | None = None
    device: str | None = None
    size: str | None = None
    shared: bool = False
    """For a class or a lab, even on a loopback address, as behind a proxy."""


settings = Settings()
"""Set once, by `launch.start`. Streamlit runs app.py by its path, so there is no call through which to pass it."""


def is_shared() -> bool:
    """Whether others can reach the page, however the server was started."""
    names = [st.get_option("server.address"), *(name.strip("[]") for name in st.get_option("server.allowedHosts"))]
    return settings.shared or any(name not in LOOPBACK for name in names)
