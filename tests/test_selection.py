"""What the explorer opens on, and what becomes of a selection under another model."""

import pytest
from staged import STAGED
from support import noise_picture, random_trace

import vitviz
from vitviz.viewer import payload
from vitviz.viewer.selection import Selection, fitted_together, place_of
from vitviz.viewer.side import Side, holds_everything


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


def test_a_model_in_stages_opens_on_a_fine_grid_and_shows_its_centre_until_its_readout_is_asked_for(swin):
    opened = Selection().fitted(swin)
    assert swin.grids[opened.layer] == (16, 16) and swin.cell_of(opened.query, swin.tokens.grid) == (8, 8)
    assert opened.fitted(swin) == opened and Selection(layer=3).fitted(swin).query == opened.query
    assert Selection(wants_readout=True).fitted(swin).query is None


def test_two_models_share_a_pin_that_one_of_them_cannot_see(model, trace):
    whole, pinned = model.trace(trace.image, size=64), Selection(query=vitviz.Point(3, 40))
    assert pinned.fitted(trace).query != pinned.query
    assert [one.query for one in fitted_together([pinned] * 2, [trace, whole])] == [pinned.query] * 2


def test_corresponding_heads_are_linked_until_that_is_switched_off(trace):
    for linked, expected in ((True, (2, 1)), (False, (0, 2))):
        both = [Selection(layer=2, head=1, linked=linked), Selection(layer=0, head=2, linked=linked)]
        second = fitted_together(both, [trace, trace])[1]
        assert (second.layer, second.head) == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (lambda trace, model: ([trace] * 3, {}), "a list of two"),
        (lambda trace, model: ([trace, model.trace(noise_picture(120, 80, seed=1))], {}), "one picture"),
        (lambda trace, model: (trace, {"beside": {"layer": 1}}), "no second model"),
        (lambda trace, model: ([trace, trace], {"beside": {"layer": 7}}), "Layer 7 is out of range"),
        (lambda trace, model: (random_trace(1, 1, (2, 2)), {"weighted": True}), "cannot weight"),
    ],
)
def test_what_the_explorer_cannot_show_is_refused(trace, model, arguments, words):
    traces, start = arguments(trace, model)
    with pytest.raises(vitviz.VitvizError, match=words):
        vitviz.view(traces, **start)


def test_a_decoders_selection_is_passed_over_without_a_decoder(trace):
    assert Selection(cross=True, layer=0, head=1, cross_query=7).fitted(trace) == Selection().fitted(trace)
    with pytest.raises(vitviz.VitvizError, match="no decoder"):
        vitviz.view(trace, cross=True)


def test_windows_are_sent_as_windows(swin):
    one_dense_head = 2 * swin.tokens.count**2
    assert holds_everything(swin) and len(payload.pack([Side(swin, Selection().fitted(swin))])) < 2 * one_dense_head
