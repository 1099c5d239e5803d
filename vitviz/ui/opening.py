"""Opening a head of a plot, or a picture of a set, at the input that it was measured at."""

from collections.abc import Callable

import streamlit as st

from vitviz.analysis.columns import EXTENT
from vitviz.files import InputFile
from vitviz.ui import link, session
from vitviz.viewer.selection import Selection
from vitviz.views.sources import Sources


def open_head(plotted: Sources, clicked: tuple[str, int, int] | None, *, from_readout: bool = False) -> None:
    if not clicked:
        return
    page, visit, (name, layer, head) = session.page(), session.current(), clicked
    if name not in visit.own.models:
        page.problems.append(f"{name} is not in the list of models; add it under that name to open its heads.")
        st.rerun()
    visit.studied, visit.model = visit.studied or visit.model, name
    # How far a head looks shows in a patch's plain weights, not in the readout's.
    as_measured: dict[str, object] = {"direction": "from", "weighted": False, "wants_readout": from_readout}
    as_measured |= {"query": None} if from_readout else {}
    visit.choose(Selection, layer=layer, head=head, cross=False, **as_measured)
    page.opened_from = plotted
    st.switch_page(page.pages["explore"])


def open_picture(plotted: Sources, file: InputFile, explain: Callable[[], None] | None = None) -> None:
    """It joins the sidebar's pictures, whole. With `explain`, which chooses its evidence, it opens on that page."""
    page, visit = session.page(), session.current()
    if dropped := visit.own.add_pictures([file]):
        page.problems.append(dropped)
    visit.picture, visit.studied, visit.model = file.digest, visit.studied or visit.model, plotted.model.name
    visit.crops.pop(visit.picture, None)
    page.opened_from = plotted
    if explain:
        explain()
    st.switch_page(page.pages["explain" if explain else "explore"])


def finish(sources: Sources) -> None:
    """The part that needs the model, which may have had to load."""
    page, visit = session.page(), session.current()
    if not (plotted := page.opened_from):
        return
    size = _size_of_table(plotted, sources) if plotted.table_files else plotted.settings.size
    if size != visit.size and (size is None or link.is_allowed(str(size))):
        visit.size = str(size) if size else None
        st.rerun()
    page.opened_from = None


def _size_of_table(plotted: Sources, sources: Sources) -> str | None:
    """A saved table has only its grids. The present size stays if it is among them."""
    table = plotted.table()
    if not {"model", *EXTENT} <= set(table):
        return session.current().size
    grids = table.loc[(table["model"] == sources.model.name) & (table["layer"] == 0), EXTENT].drop_duplicates()
    inputs = {(round(rows * height), round(cols * width)) for rows, cols, height, width in grids.to_numpy()}
    grid = sources.traces[0][0].layers[0].keys.grid
    if not inputs or tuple((grid.end - grid.origin).round()) in inputs:
        return session.current().size
    if inputs == {sources.model.size}:
        return None
    side = int(max(map(max, inputs)))
    return f"{side}x{side}" if inputs == {(side, side)} else f"long:{side}"
