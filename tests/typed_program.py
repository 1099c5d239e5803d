"""A small program that `make lint` checks with mypy. Each ignored line is a mistake that mypy must find."""

from pathlib import Path

from matplotlib.figure import Figure

import vitviz
from vitviz import figures


def draw(model: vitviz.Model, picture: Path) -> str:
    trace: vitviz.Trace = model.trace(picture)
    vitviz.view(trace, layer=4, display={"smooth": False}).save("heads.html")
    figures.heads(trace, 4, query=(3, 7), cmap="viridis", width="cvpr").savefig("heads.pdf")
    figures.overlay(trace, vitviz.rollout(trace), bare=True).savefig("rollout.pdf")
    figures.distance(trace, ax=Figure().add_subplot()).set_xlabel("Depth")
    return figures.distance(vitviz.survey(model, picture), layout="panels").caption


def mistakes(trace: vitviz.Trace) -> None:
    figures.rollout(trace, fuson="max")  # type: ignore[call-overload]
    figures.heads(trace, scale="some")  # type: ignore[arg-type]
    figures.distance(trace, smooth=False)  # type: ignore[call-overload]
    vitviz.view(trace, layer="last")  # type: ignore[arg-type]
    vitviz.rollout(vitviz.load())  # type: ignore[arg-type]
    vitviz.rolout(trace)  # type: ignore[attr-defined]
