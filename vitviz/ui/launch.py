"""Starting the server, once what its owner named is known to work."""

import socket
from contextlib import suppress
from functools import partial

import psutil
from streamlit.web import cli

from vitviz.errors import AmbiguousError, PictureError
from vitviz.options import Reading
from vitviz.ui import caches, server
from vitviz.ui.belongings import owners_models, samples
from vitviz.ui.model_loader import load


def start(allowed: server.Settings, host: str, names: list[str], port: int | None, *, browser: bool) -> None:
    server.settings = allowed
    _check(allowed)
    flags = {"server.address": host, "server.port": port, "server.headless": None if browser else "true"}
    if allowed.shared:
        shown = socket.gethostname() if host in ("0.0.0.0", "::") else host
        flags |= {"browser.serverAddress": shown, "server.maxUploadSize": server.PICTURE_MEGABYTES}
        cards = psutil.net_if_addrs().values()
        names += [one.address for card in cards for one in card if one.family == socket.AF_INET]
        names += ["localhost", shown, socket.gethostname(), f"{socket.gethostname()}.local"]
    arguments = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    cli.main(
        ["run", str(server.HOME / "app.py"), *arguments, *(f"--server.allowedHosts={name}" for name in names)],
        "streamlit",
    )


def _check(allowed: server.Settings) -> None:
    """A mistake is the owner's to see, not each visitor's. The models stay in the cache, the first one longest."""
    if allowed.size:
        from vitviz.models.preprocessing import size_in_pixels

        size_in_pixels(allowed.size)
    if allowed.device:
        from vitviz.models.devices import usable

        usable(allowed.device)
    for choice in reversed(owners_models().values()):
        with suppress(AmbiguousError):  # the page asks
            bare = choice.given(prompts=())
            model = caches.models.get(bare.key, partial(load, bare)).with_prompts(choice.options.get("prompts", ()))
            with suppress(PictureError):  # a model of clips or bands has no use for the sample
                model.feed(caches.picture(next(iter(samples().values())), Reading()), allowed.size)
