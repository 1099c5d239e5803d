"""What the explorer opens on, and what becomes of a selection under another model."""

import pytest
from staged import STAGED
from support import noise_picture

import vitviz
from vitviz.viewer import payload
from vitviz.viewer.selection import ModelChoice, Selection, SharedChoice, place_of


@pytest.fixture(scope="module")
def swin():
    return vitviz.load(STAGED["timm swin"].module()).trace(noise_picture(120, 80))


def test_a_pin_is_a_place_for_every_model(trace, swin):
    place = place_of(swin, swin.layers[3].queries.grid, (2, 5))
    assert swin.cell_of(place, swin.layers[3].queries.grid) == (2, 5) and trace.cell_of(place, trace.tokens.grid) == (
        1,
        2,
    )
    assert Selection(query=place).fitted(trace).query == Selection(query=place).fitted(swin).query == place
    with pytest.raises(vitviz.VitvizError, match="query"):
        Selection.checked({"query": (1, 2)})


@pytest.mark.parametrize("query", [(8, 0), (-1, 0), "cls", vitviz.Point(-3, 5)])
def test_a_query_that_no_layer_has_is_passed_over_or_refused(swin, query):
    if not isinstance(query, tuple):
        assert Selection(layer=3, query=query, wants_readout=True).fitted(swin).query is None
    with pytest.raises(vitviz.VitvizError, match=r"choose|give"):
        vitviz.view(swin, layer=3, query=query)


def test_a_model_in_stages_shows_its_centre_until_its_readout_is_asked_for(swin):
    opened = Selection().fitted(swin)
    assert swin.grids[opened.layer] == (16, 16) and swin.cell_of(opened.query, swin.tokens.grid) == (8, 8)
    assert opened.fitted(swin) == opened and Selection(layer=3).fitted(swin).query == opened.query
    assert Selection(wants_readout=True).fitted(swin).query is None


def test_a_report_is_split_between_the_model_and_the_rest():
    changes = {"layer": 2, "query": {"x": 3, "y": 4}}
    shared, own = SharedChoice(weighted=True).reported(changes), ModelChoice(head=1).reported(changes)
    assert Selection.of(shared, own) == Selection(layer=2, head=1, weighted=True, query=vitviz.Point(3, 4))


def test_a_decoders_selection_is_passed_over_without_a_decoder(trace):
    assert Selection(cross=True, layer=0, head=1, cross_query=7).fitted(trace) == Selection().fitted(trace)
    with pytest.raises(vitviz.VitvizError, match="no decoder"):
        vitviz.view(trace, cross=True)


def test_windows_are_sent_as_windows(swin):
    one_dense_head = 2 * swin.tokens.count**2
    assert payload.holds_everything(swin) and len(payload.pack(swin, Selection().fitted(swin))) < 2 * one_dense_head
