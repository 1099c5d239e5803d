"""Starting the server, and what its owner allowed at the start."""

import socket
from dataclasses import dataclass, field
from pathlib import Path

import psutil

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


settings = Settings()
"""Set once, by `start`. Streamlit runs app.py by its path, so there is no call through which to pass it."""


def is_shared() -> bool:
    """Whether others can reach the page, however the server was started."""
    import streamlit as st

    names = st.get_option("server.allowedHosts")
    return st.get_option("server.address") not in LOOPBACK or any(name.strip("[]") not in LOOPBACK for name in names)


def start(allowed: Settings, host: str, names: list[str], port: int | None, *, browser: bool) -> None:
    from streamlit.web import cli

    global settings
    settings = allowed
    flags = {"server.address": host, "server.port": port, "server.headless": None if browser else "true"}
    if host not in LOOPBACK or names:
        shown = socket.gethostname() if host in ("0.0.0.0", "::") else host
        flags |= {"browser.serverAddress": shown, "server.maxUploadSize": PICTURE_MEGABYTES}
        cards = psutil.net_if_addrs().values()
        names += [one.address for card in cards for one in card if one.family == socket.AF_INET]
        names += ["localhost", shown, socket.gethostname(), f"{socket.gethostname()}.local"]
    arguments = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    cli.main(
        ["run", str(HOME / "app.py"), *arguments, *(f"--server.allowedHosts={name}" for name in names)],
        "streamlit",
    )
