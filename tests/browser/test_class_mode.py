"""A class's server and its pupils' browser, each in a network namespace of its own, with one cable between them."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from playwright.sync_api import Error, expect
from support import ROOT, as_bytes, noise_picture

import vitviz
from browser.driving import QUIET, Tab

SCHOOL, PUPIL, PORT = "192.0.2.1", "192.0.2.2", 8501  # addresses that are kept for examples
NAMED = "vit.school.test"


def inside(holder):
    return ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]


@contextlib.contextmanager
def namespace(*unshare):
    """It lasts as long as the process that is given."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*unshare, "sh", "-c", "ip link set lo up && echo && cat"], text=True, **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"this machine allows no network namespace: {holder.stderr.read().strip()}")
        yield holder


@pytest.fixture
def network():
    """How to start a command at the school, and at a pupil's. Neither reaches anything but the other."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("needs Linux, with util-linux and iproute2")
    with (
        namespace("unshare", "--map-root-user", "--net") as school,
        namespace(*inside(school), "unshare", "--net") as pupil,
    ):
        cable = f"ip link add name cable type veth peer name cable netns {pupil.pid}"
        if refusal := subprocess.run([*inside(school), *cable.split()], capture_output=True, text=True).stderr:
            pytest.skip(f"this machine allows no virtual cable: {refusal.strip()}")
        for holder, address in [(school, SCHOOL), (pupil, PUPIL)]:
            plug = f"ip address add {address}/24 dev cable && ip link set cable up"
            subprocess.run([*inside(holder), "sh", "-c", plug], check=True)
        yield inside(school), inside(pupil)


@contextlib.contextmanager
def started(at, arguments, folder):
    command, log = [*at, sys.executable, "-m", "vitviz.cli", "app", "--no-browser", *arguments], folder / "log"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
    with (
        log.open("w") as stream,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=stream, stderr=stream) as process,
    ):
        try:
            while "URL:" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield
        finally:
            process.kill()


@pytest.fixture
def pupils(playwright, network, chromium, tmp_path):
    """Opens an address in a fresh browser profile at the pupil's end."""
    (program := tmp_path / "chromium").write_text(f'#!/bin/sh\nexec {shlex.join([*network[1], chromium])} "$@"\n')
    program.chmod(0o700)
    names = f"--host-resolver-rules=MAP {NAMED} {SCHOOL}"
    with playwright.chromium.launch(executable_path=program, args=[*QUIET, names, "--no-proxy-server"]) as own:

        def open_tab(url):
            tab = Tab(own.new_page(viewport={"width": 1440, "height": 900}))
            tab.page.goto(url)
            return tab

        yield open_tab


def test_pupils_on_another_machine_each_work_on_their_own(network, pupils, folders, tmp_path):
    models = [f"--model={name}={folder}" for name, folder in folders.items()]
    arguments = [*models, "--host=0.0.0.0", f"--port={PORT}", f"--allow-name={NAMED}"]
    with started(network[0], arguments, tmp_path):
        with pytest.raises(Error, match="ERR_CONNECTION_REFUSED"):  # so the browser is truly elsewhere
            pupils(f"http://localhost:{PORT}/")
        tabs = {host: pupils(f"http://{host}:{PORT}/?model=Two") for host in (SCHOOL, NAMED)}
        photos = {host: as_bytes(noise_picture(120, 80, seed)) for seed, host in enumerate(tabs)}
        for host, tab in tabs.items():
            tab.explorer.wait_for()
            assert not tab.page.evaluate("isSecureContext")  # where a browser withholds many of its functions
            expect(tab.page.get_by_text("Your checkpoint")).to_have_count(0)
            tab.upload("mine.png", photos[host])
            expect(tab.page.get_by_alt_text("mine.png")).to_be_visible()
        for host, tab in tabs.items():
            tab.page.reload()
            expect(tab.page.get_by_alt_text("mine.png")).to_be_visible()
            assert tab.download("Save as HTML").startswith(b"<!doctype html>")
            tab.go("Rollout")
            expected = vitviz.rollout(vitviz.load(folders["Two"]).trace(photos[host]))
            np.testing.assert_allclose(tab.export().numbers["map_0_0"], expected, atol=1e-6)
            own = (f"http://{host}:{PORT}/", "blob:", "data:")
            assert tab.errors == [] and [url for url in tab.requests if not url.startswith(own)] == []

        neighbour = pupils(tabs[SCHOOL].page.url)
        neighbour.page.get_by_role("combobox", name="Picture").click()
        expect(neighbour.page.get_by_role("option", name="cat.jpg")).to_be_visible()
        expect(neighbour.page.get_by_role("option", name="mine.png")).to_have_count(0)
