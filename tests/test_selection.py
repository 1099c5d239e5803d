"""What the explorer opens on, and what becomes of a selection under another model."""

import pytest
from staged import STAGED
from support import noise_picture

import vitviz
from vitviz.viewer import payload
from vitviz.viewer.selection import Selection


@pytest.fixture(scope="module")
def swin():
    return vitviz.load(STAGED["timm swin"].module()).trace(noise_picture(120, 80))


def test_a_pin_is_a_cell_on_one_grid_and_a_place_on_several(trace, swin):
    assert Selection(query=(1, 2)).fitted(trace).query == (1, 2)
    place = Selection(layer=3, query=(2, 5)).fitted(swin).query
    assert isinstance(place, vitviz.Point) and swin.cell_of(place, swin.layers[3].queries.grid) == (2, 5)
    assert Selection(query=place).fitted(trace).query == (1, 2)


@pytest.mark.parametrize("query", [(8, 0), (-1, 0), "cls", vitviz.Point(-3, 5)])
def test_a_query_that_no_layer_has_is_dropped_or_refused(swin, query):
    assert Selection(layer=3, query=query).fitted(swin).query is None
    with pytest.raises(vitviz.VitvizError, match=r"choose|give"):
        vitviz.view(swin, layer=3, query=query)


def test_a_model_in_stages_opens_on_a_fine_grid_with_its_centre_pinned(swin):
    opened = Selection().fitted(swin)
    assert swin.grids[opened.layer] == (16, 16) and swin.cell_of(opened.query, swin.tokens.grid) == (8, 8)
    assert opened.fitted(swin) == opened and opened.changed(query=None).fitted(swin).query is None


def test_a_decoders_selection_is_forgotten_without_a_decoder(trace):
    assert Selection(cross=True, layer=0, head=1, cross_query=7).fitted(trace) == Selection().fitted(trace)
    with pytest.raises(vitviz.VitvizError, match="no decoder"):
        vitviz.view(trace, cross=True)


def test_windows_are_sent_as_windows(swin):
    one_dense_head = 2 * swin.tokens.count**2
    assert payload.holds_everything(swin) and len(payload.pack(swin, Selection().fitted(swin))) < 2 * one_dense_head
