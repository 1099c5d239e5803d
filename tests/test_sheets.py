"""The look of a sheet, and the user's own maps in it. Most tests read the drawn pixels."""

import io
import weakref
from functools import partial

import matplotlib
import numpy as np
import pypdf
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from PIL import Image
from support import made_trace, noise_picture, random_trace
from test_placement import rendered

import vitviz
from vitviz import figures
from vitviz.figures import Column
from vitviz.options import Page
from vitviz.render.painting import mass_contour
from vitviz.render.print_sheet import draw_sheet
from vitviz.views.grid import Grid

EXACT = {"bare": True, "smooth": False, "opacity": 1}
HOTTEST = (252, 254, 164)


def plain(width, height, colour="grey", grid=(4, 4)):
    return random_trace(1, 2, grid, image=Image.new("RGB", (width, height), colour))


def spot(row, col, shape=(4, 4)):
    values = np.zeros(shape)
    values[row, col] = 1
    return values


def tiles(figure, kind="png"):
    """The pixels of each panel."""
    pixels = rendered(figure, kind)
    height, width = pixels.shape[:2]
    boxes = [axes.get_position() for axes in figure.axes if axes.images and axes.get_position().height * height > 40]
    return [
        pixels[round((1 - box.y1) * height) + 1 : round((1 - box.y0) * height) - 1, round(box.x0 * width) + 1 :][
            :, : round(box.width * width) - 2
        ]
        for box in boxes
    ]


def has(pixels, colour, within=12):
    return (abs(pixels - colour) <= within).all(-1)


def words(figure):
    return [text.get_text() for text in figure.texts]


@pytest.mark.parametrize("width", ["cvpr", "neurips", "cvpr-full"])
@pytest.mark.parametrize("count", [2, 3, 5, 6, 7, 12])
def test_mixed_shapes_fill_the_width_with_equal_tiles(count, width):
    shapes = [(300, 100), (100, 260), (120, 120), (160, 120)]
    figure = figures.rollout([plain(*shapes[number % 4]) for number in range(count)], width=width, bare=False, dpi=60)
    boxes = [axes.get_position() for axes in figure.axes[: 2 * count]]
    assert np.ptp([box.size for box in boxes], axis=0).max() < 1e-9 and max(box.x1 for box in boxes) > 0.999
    assert sum(box.width * box.height for box in boxes) > 0.6 and figure.get_figheight() < 7.5


@given(st.lists(st.tuples(st.integers(20, 400), st.integers(20, 400)), min_size=1, max_size=3), st.data())
def test_no_photo_is_distorted_and_no_peak_is_trimmed(sizes, data):
    peaks = [[data.draw(st.tuples(st.integers(0, 7), st.integers(0, 7))) for _ in sizes] for _ in "ab"]
    columns = {name: [spot(*at, (8, 8)) for at in own] for name, own in zip("ab", peaks, strict=True)}
    figure = figures.grid([plain(*size, grid=(8, 8)) for size in sizes], columns, show_input=False, bare=True, dpi=50)
    expected = [(size, own[row]) for row, size in enumerate(sizes) for own in peaks]
    for axes, ((width, height), (row, col)) in zip(figure.axes, expected, strict=True):
        (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
        assert axes.bbox.width / (right - left) == pytest.approx(axes.bbox.height / (bottom - top))
        assert -1e-6 <= left < (col + 1) * width / 8 and col * width / 8 < right <= width + 1e-6
        assert -1e-6 <= top < (row + 1) * height / 8 and row * height / 8 < bottom <= height + 1e-6


def test_a_row_shares_its_trim_and_shows_peaks_at_either_end():
    traces = [plain(400, 100), plain(100, 400)]
    together = figures.grid(traces, {"a": [spot(1, 0), spot(3, 1)], "b": [spot(2, 0), spot(3, 0)]}, **EXACT)
    assert {axes.get_xlim() for axes in together.axes[:3]} == {(0, 100)}
    apart = figures.grid(
        traces, {"a": [spot(1, 0), spot(0, 1)], "b": [spot(2, 3), spot(3, 0)]}, show_input=False, **EXACT
    )
    assert [has(tile, HOTTEST).mean() for tile in tiles(apart, "pdf")] == pytest.approx([0.25] * 4, abs=0.02)


@pytest.mark.parametrize(("sink", "left", "says"), [((0, 11), 0, True), ((0, 3), 0, False)])
def test_a_sink_never_pushes_the_peak_out(sink, left, says):
    weights = np.full((1, 49, 49), 0.3 / 49)
    weights[:, :, 1 + sink[1]] += 0.6
    weights[:, 0, 1 + 2 * 12] += 0.1
    wide = made_trace([weights], (4, 12))
    figure = figures.grid([wide, plain(50, 50)], {"a": Column()})
    assert figure.axes[0].get_xlim() == figure.axes[1].get_xlim() == (left, left + 64)
    assert ("Some sinks lie outside" in figure.caption) == says


def test_a_tall_subject_keeps_its_top_in_a_square_tile():
    mask = np.zeros((300, 100), bool)
    mask[20:250, 30:60] = True
    figure = figures.grid([plain(100, 300), plain(300, 100)], {"Truth": [mask, mask.T]})
    assert figure.axes[0].get_ylim() == (120, 20) and figure.axes[2].get_xlim() == (100, 200)


def test_a_column_can_have_its_own_range_and_colours():
    trace, columns = plain(64, 64, "black"), {"a": spot(0, 0), "b": spot(0, 0), "c": 5 + 0.3 * spot(0, 0)}
    own = {"a": {"vmax": 2, "cmap": "gray"}}
    figure = figures.grid(trace, columns, colors=own, label={"c": "Score"}, show_input=False, smooth=False, opacity=1)
    a, b, c = tiles(figure)
    assert has(a[9, 9], 128 * 0.5**0.7, 2) and has(b[9, 9], HOTTEST) and has(c[9, 9], HOTTEST) and c[-9, -9].max() == 0
    assert words(figure)[3:] == ["Value (a)", "0", "2", "Value (b)", "0", "1", "Score", "5", "5.3"]


def test_each_class_of_a_mask_has_one_colour_in_every_row():
    classes = np.kron([[0, 3], [17, 255]], np.ones((32, 32), int))
    figure = figures.grid([plain(64, 64, "black")] * 2, {"Truth": [classes, classes.T]}, show_input=False)
    one, other = tiles(figure)
    assert one[9, -9].tolist() == other[-9, 9].tolist() != one[-9, 9].tolist() and one[9, -9].max() > 100
    assert one[9, 9].max() == one[-9, -9].max() == 0 and set(words(figure)) == {"Truth"}


def test_a_crop_enlarges_its_subject(model):
    picture = Image.new("RGB", (600, 400), "blue")
    picture.paste("red", (500, 300, 560, 360))
    figure = figures.rollout(model.trace(picture, crop=(500, 300, 560, 360)))
    assert (
        has(tiles(figure)[0][3:-3, 3:-3], (255, 0, 0), 30).all() and "cropped to what the model saw" in figure.caption
    )


def test_opacity_follows_the_value_over_a_greyed_photo():
    values = np.arange(12.0).reshape(3, 4)
    trace = plain(64, 48, (200, 200, 200), (3, 4))
    pixels = rendered(figures.overlay(trace, values, cmap="viridis", width=4, **EXACT), "pdf")
    alpha = (values[..., None] / 11) ** 0.7
    expected = alpha * matplotlib.colormaps["viridis"](values / 11, bytes=True)[..., :3] + (1 - alpha) * 140
    assert (abs(pixels - expected.repeat(216, 0).repeat(216, 1)).max(-1) > 4).mean() < 0.005
    in_colour = rendered(figures.overlay(plain(64, 48, "red", (3, 4)), values, grey=False, **EXACT), "png")
    assert in_colour[5, 5].tolist() == [255, 0, 0]


def test_numbers_are_off_until_asked_and_the_caption_has_the_scale():
    trace = random_trace(1, 3, (4, 4))
    maps = trace.maps(0)
    tops = sorted([maps.mean(0).max(), *maps.max((1, 2))])
    figure = figures.heads(trace)
    assert words(figure) == ["Input", "Mean", "Head 0", "Head 1", "Head 2", "Attention", "0", "each map's max"]
    assert f"from 0 to its maximum ({tops[0]:.2g} to {tops[-1]:.2g})" in figure.caption
    assert "at 64×64 px; 1 image." in figure.caption
    noted = " ".join(words(figures.heads(trace, notes=True)))
    assert f"max {maps[1].max():.2g}" in noted and f"extra {trace.weights(0)[1, 0]:.0%}" in noted
    assert "blurred by half a patch" in figures.rollout(trace, look="brightness").caption


def test_a_sink_is_ringed_and_does_not_set_the_scale():
    weights = np.full((1, 37, 37), 0.5 / 37)
    weights[:, :, 9] += 0.5
    trace = made_trace([weights], (6, 6))
    usual, unclipped = figures.chosen_heads(trace, [(0, 0)]), figures.chosen_heads(trace, [(0, 0)], clip=False)
    assert "Sink, above the scale" in words(usual) and "they reach 0.51" in usual.caption
    assert "≥ 0.0135" in words(usual) and "0.51" in words(unclipped) and not unclipped.axes[0].collections
    ring = np.array(usual.axes[0].collections[0].get_segments())
    assert ring.mean((0, 1)) == pytest.approx((2.5 * 16, 1.5 * 16), abs=0.1)
    np.testing.assert_array_equal(usual.numbers["map_0_0"], trace.maps(0)[0])


def test_a_fixed_range_gives_a_value_one_colour_in_every_figure():
    trace, fixed = plain(64, 64), {"vmin": 0.5, "vmax": 2.125}
    low, high = np.full((4, 4), 1.0), np.full((4, 4), 1.0) + 9 * spot(3, 3) - spot(3, 0)
    one, other = (rendered(figures.overlay(trace, values, **fixed, **EXACT), "png") for values in (low, high))
    assert one[9, 9].tolist() == other[9, 9].tolist() and has(other[-9, -9], HOTTEST)
    assert words(figures.overlay(trace, low, **fixed))[1:] == ["0.5", "2.1"]
    assert words(figures.overlay(trace, high, **fixed))[1:] == ["≤ 0.5", "≥ 2.1"]


def test_a_signed_map_keeps_zero_clear_and_obeys_cmap():
    trace, values = plain(64, 64, "black"), 2 * spot(0, 0) - 2 * spot(3, 3)
    usual, own = (rendered(figures.overlay(trace, values, cmap=cmap, **EXACT), "png") for cmap in (None, "PiYG"))
    assert usual[9, 9, 0] > usual[9, 9, 2] and usual[-9, -9, 2] > usual[-9, -9, 0] and usual[9, -9].max() < 8
    assert has(own[9, 9], matplotlib.colormaps["PiYG"](1.0, bytes=True)[:3])
    lopsided = rendered(figures.overlay(trace, values, vmin=-1, vmax=8, **EXACT), "png")
    assert lopsided[9, -9].max() < 8
    given = rendered(figures.overlay(trace, abs(values), cmap=ListedColormap(["black", "lime"]), **EXACT), "png")
    assert has(given[9, 9], (0, 255, 0))


def test_every_kind_of_column_lands_on_the_marker(tiny, tmp_path):
    """The model crops this photo, so a map on the wrong surface would miss."""
    picture = Image.new("RGB", (900, 500))
    picture.paste("white", (540, 110, 620, 190))
    trace = tiny.trace(picture)
    on_input, on_picture = trace.input.mean(0) > 0, np.asarray(picture)[..., 0] > 0
    Image.fromarray(on_picture.astype(np.uint8)).save(tmp_path / "mask.png")
    columns = {
        "tensor": torch.tensor(on_input[None, None] * 1.0, requires_grad=True),
        "coarse": [on_input[2::4, 2::4].astype(np.float16)],
        "signed": [on_input - 0.001],
        "half the picture": [on_picture[::2, ::2] * 1.0],
        "mask": [on_picture],
        "file": [tmp_path / "mask.png"],
        "rgb": [torch.tensor(on_input * np.array([0, 1.0, 0])[:, None, None])],
        "function": lambda trace: (trace.input.mean(0) > 0) * 1.0,
    }
    photo, *maps = tiles(figures.grid(trace, columns, width=9, **EXACT), "pdf")
    marker = photo.min(-1) > 128
    for name, tile in zip(columns, maps, strict=True):
        coloured = np.ptp(tile[: len(marker), : marker.shape[1]], axis=-1) > 60
        own = marker[: len(coloured), : coloured.shape[1]]
        assert (coloured & own).sum() / (coloured | own).sum() > 0.8, name


def test_another_models_map_lies_where_that_model_saw(tiny, model):
    picture = noise_picture(300, 200)
    ours, theirs = tiny.trace(picture), model.trace(picture, size=224)
    figure = figures.grid([ours], {"Ours": [vitviz.rollout(ours)], "Theirs": [(theirs, vitviz.rollout(theirs))]})
    assert figure.numbers["box_0_0"].tolist() == list(ours.box) != [0, 0, 300, 200]
    assert figure.numbers["box_0_1"].tolist() == [0, 0, 300, 200] and "Small at 224×224" in figure.caption


def test_a_map_that_could_lie_in_two_places_is_a_question(tiny):
    trace, values = tiny.trace(noise_picture(224, 224)), np.random.rand(224, 224)
    for unsure in (values, values[:99, :99] > 0.5, values[:50]):
        with pytest.raises(vitviz.VitvizError, match='on="input" or on="picture"'):
            figures.grid(trace, {"a": unsure})
    with pytest.warns(UserWarning, match="drawn on the model's input"):
        figures.grid(trace, {"a": values[:64, :64]})
    numbers = figures.grid(trace, {"a": values, "b": values}, on={"a": "input", "b": "picture"}).numbers
    assert numbers["box_0_0"] == pytest.approx(trace.box) and numbers["box_0_1"].tolist() == [0, 0, 224, 224]


def test_a_peak_outside_what_the_model_saw_is_shown(tiny):
    figure = figures.overlay(tiny.trace(noise_picture(400, 100)), spot(50, 3, (100, 400)))
    assert figure.axes[0].get_xlim() == (0, 400) and "greyed border" in figure.caption


def test_labels_stand_at_the_edges_and_swap_when_transposed():
    pictures, maps = [noise_picture(40, 40, seed) for seed in range(3)], np.random.rand(3, 5, 5)
    for transpose in (False, True):
        figure = figures.grid(pictures, {"A": maps, "B": -maps}, row_labels=["x", "y", "z"], transpose=transpose)
        upright = [text.get_text() for text in figure.texts if text.get_rotation() == 90]
        assert upright == (["Input", "A", "B"] if transpose else ["x", "y", "z"])
        np.testing.assert_array_equal(figure.numbers["map_2_1"], -maps[2])


def test_columns_of_our_own_maps_with_a_query_for_each_picture(model, module):
    other = vitviz.load(module, name="Other")
    rows = [
        [model.trace(picture), other.trace(picture, heads_off=[(0, 1)])]
        for picture in map(noise_picture, (64, 80), (64, 64))
    ]
    columns = {
        "a": Column(layer=1, head=2, weighted=True),
        "b": Column(show="rollout", model=1),
        "c": Column(layer=2, model=1, minus=0),
    }
    figure = figures.grid(rows, columns, queries=[(1, 2), vitviz.Point(40, 20)])
    (one, two), place = rows[1], vitviz.Point(40, 20)
    np.testing.assert_array_equal(figure.numbers["map_0_0"], rows[0][0].maps(1, (1, 2), weighted=True)[2])
    np.testing.assert_array_equal(figure.numbers["map_1_1"], vitviz.rollout(two, query=place))
    difference = two.maps(2, place).mean(0) - one.maps(2, place).mean(0)
    np.testing.assert_allclose(figure.numbers["map_1_2"], difference, atol=1e-7)
    assert abs(difference).max() > 1e-3 and "(Other minus Small)" in figure.caption
    assert {"Attention weighted by value", "Attention rollout", "Difference in attention"} <= set(words(figure))


@pytest.mark.parametrize("transpose", [False, True])
def test_a_long_name_is_cut_and_never_its_head(trace, module, transpose):
    other = vitviz.load(module, name="a_long_name_" * 12).trace(trace.image)

    def said(*columns):
        view = Grid(columns=list(columns), transpose=transpose)
        return " ".join(words(draw_sheet(view.sheet_of([[trace, other]], bare=False), Page(width="cvpr"))))

    weighted = Column(model=1, layer=2, head=1, weighted=True)
    alike = said(weighted.changed(model=0, head=0), weighted)
    assert "…" in alike and "head 1" in alike and alike.count("weighted") == 1
    assert said(weighted, weighted.changed(weighted=False)).count("weighted") == 2


def cls_looks_at(*maps):
    weights = np.full((len(maps), 17, 17), 1 / 17)
    weights[:, 0] = [[0, *values.flat] for values in maps]
    return made_trace([weights], (4, 4), image=Image.new("RGB", (64, 64)))


def test_dinos_mask_fills_the_fewest_patches_that_hold_60_percent():
    values = 0.3 * spot(0, 0) + 0.25 * spot(1, 2) + 0.2 * spot(3, 3) + 0.15 * spot(2, 0) + 0.1 * spot(2, 1)
    pixels = rendered(figures.chosen_heads(cls_looks_at(values), [(0, 0)], look="masks", bare=True, width=4), "pdf")
    assert np.argwhere(pixels[108::216, 108::216, 0] > 100).tolist() == [[0, 0], [1, 2], [3, 3]]


def test_each_head_has_its_own_colour_on_one_picture():
    figure = figures.heads(cls_looks_at(spot(0, 0), spot(3, 3), spot(0, 3)), look="colors", smooth=False, opacity=1)
    tile, keys = tiles(figure)[1], [matplotlib.colors.to_rgb(axes.lines[0].get_mfc()) for axes in figure.axes[2:]]
    found = [tile[9, 9], tile[-9, -9], tile[9, -9]]
    np.testing.assert_allclose(found, 255 * np.array(keys), atol=2)
    assert len(set(keys)) == 3 and words(figure)[2:] == ["Head 0", "Head 1", "Head 2"] and tile[-9, 9].max() == 0


def test_the_outline_of_a_gaussian_is_the_circle_that_holds_60_percent():
    y, x = np.mgrid[:28, :32] + 0.5
    points = mass_contour(np.exp(-((x - 17) ** 2 + (y - 12) ** 2) / (2 * 3**2))).reshape(-1, 2)
    radius = 3 * np.sqrt(-2 * np.log(0.4))
    assert np.hypot(*(points - (17, 12)).T) == pytest.approx(radius, abs=0.15)


def test_a_rename_reaches_one_model_everywhere(trace):
    names = ["ViT-B/16", "ViT-B/16 AugReg"]
    row = [vitviz.Trace(**vars(random_trace(1, 1, (4, 4))) | {"model_name": name}) for name in names]
    for draw in (figures.rollout, lambda rows, **page: figures.grid(rows, {"": Column(model=1, minus=0)}, **page)):
        figure = draw([row], text={"ViT-B/16": "Google"})
        said = " ".join([*words(figure), figure.caption])
        assert "Google AugReg" not in said and said.count("ViT-B/16") == said.count("ViT-B/16 AugReg") > 1
        assert "Google" in " ".join(words(figure)) and "Google" in figure.caption


def test_long_names_that_differ_at_the_end_are_told_apart():
    stem = "vit_base_patch16_224_finetuned_on_retinas_with_mixup_lr3e-4_seed0"
    one = vars(random_trace(1, 1, (4, 4)))
    row = [vitviz.Trace(**one | {"model_name": f"{stem}_ep{epoch}"}) for epoch in (10, 30, 50)]
    assert words(figures.rollout([row], width="cvpr"))[1:4] == ["…ep10", "…ep30", "…ep50"]


def fonts_and_text(figure):
    (page,) = pypdf.PdfReader(io.BytesIO(figure.to_bytes("pdf"))).pages
    names = {font.get_object()["/BaseFont"].partition("+")[2] for font in page["/Resources"]["/Font"].values()}
    return names, page.extract_text()


@pytest.mark.parametrize(("font", "family"), [("serif", "STIXGeneral"), ("dejavu sans mono", "DejaVuSansMono")])
def test_the_font_sets_words_and_math(trace, font, family):
    names, text = fonts_and_text(figures.rollout(trace, font=font, title=r"Rate $x \alpha$"))
    assert len(names) == 2 and all(name.startswith(family) for name in names) and "$" not in text


def test_math_is_for_what_the_author_types_and_names_stay_text():
    named = vitviz.Trace(**vars(random_trace(1, 1, (4, 4))) | {"model_name": "cost$_x$"})
    rows = [[named, random_trace(1, 1, (4, 4))]]
    _, text = fonts_and_text(figures.rollout(rows, text={"Input": r"$\beta$ at \$5"}))
    assert "cost$_x$" in text and "β" in text and "$5" in text
    figure = figures.grid(rows, {r"$\gamma$": Column()}, row_labels=[r"$\mu$"])
    assert {"γ", "μ"} <= set(fonts_and_text(figure)[1])


@pytest.mark.parametrize(
    ("venue", "points"),
    [("iccv", 237.136), ("eccv", 347.124), ("miccai", 347.124), ("aaai", 239.394), ("ieee", 252), ("ieee-full", 516)],
)
def test_a_venues_width_is_what_tex_prints(venue, points):
    assert Page(width=venue).inches * 72.27 == pytest.approx(points, abs=0.001)


def test_a_map_in_the_users_own_axes(trace):
    with matplotlib.rc_context({"font.size": 15}):
        before, figure = dict(matplotlib.rcParams), Figure(layout="constrained")
        left, middle, right = figure.subplots(1, 3)
        assert figures.overlay(trace, spot(1, 2), ax=left, label="$w$", title="Mine") is left
        figures.rollout(trace, ax=middle, bare=True)
        assert dict(matplotlib.rcParams) == before
    assert (*left.get_xlim(), *left.get_ylim()) == pytest.approx(np.take(trace.box, [0, 2, 3, 1]))
    (bar,) = left.child_axes
    assert (bar.get_ylabel(), bar.yaxis.label.get_size(), left.get_title()) == ("$w$", 15, "Mine")
    assert len(middle.images) == 2 and not middle.child_axes and not right.images and len(figure.axes) == 3
    figure.savefig(io.BytesIO(), format="pdf")


def test_changing_a_figures_numbers_changes_no_other(trace):
    first = figures.rollout(trace)
    first.numbers["map_0_0"][:] = 0
    np.testing.assert_array_equal(figures.rollout(trace).numbers["map_0_0"], vitviz.rollout(trace))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda t: figures.heads(t, look="banana"), "look: input should be"),
        (lambda t: figures.heads(t, text={"head 0": "x"}), "no label 'head 0'.*Head 0"),
        (lambda t: figures.heads(t, font="Comic Serif"), "no font 'Comic Serif'"),
        (lambda t: figures.heads(t, title=r"$\nosuch$"), "cannot set"),
        (lambda t: figures.heads(t, vmin=2, vmax=1), "below vmax"),
        (lambda t: figures.heads(t, vmax=-1), "give vmin too"),
        (lambda t: figures.heads([t, "cat.jpg"]), "results of model.trace"),
        (lambda t: figures.heads([t, random_trace(3, 5, (4, 4))], 0), "one model"),
        (lambda t: figures.overlay(t, -spot(0, 0), log=True), "negative"),
        (lambda t: figures.overlay(t, np.full((4, 4), np.nan)), "not finite"),
        (lambda t: figures.overlay(t, np.zeros((5, 4, 4))), r"got \(5, 4, 4\)"),
        (lambda t: figures.overlay(t, np.full((4, 4, 3), 2.5)), "0 to 1"),
        (lambda t: figures.overlay(t, None), "NoneType"),
        (lambda t: figures.overlay(t, spot(0, 0), ax=Figure().subplots(), width=3), "leave width out"),
        (lambda t: figures.chosen_heads(t, [(0, 0), (0, 1)], ax=Figure().subplots()), "one map"),
        (lambda t: figures.grid([t, t], {"a": [spot(0, 0)]}), "1 maps for 2"),
        (lambda t: figures.grid(t, {}), "one or more"),
        (lambda t: figures.grid(t, {"a": spot(0, 0)}, row_labels=["x", "y"]), "got 2 for 1"),
        (lambda t: figures.grid(t, {"a": spot(0, 0)}, on={"b": "input"}), "no column 'b'"),
        (lambda t: figures.grid(t, {"a": Column(model=1)}), "model 1"),
        (lambda t: figures.grid(t, {"a": Column(show="evidence")}), "vitviz.explain"),
        (lambda t: figures.grid([[t, plain(9, 9, grid=(3, 3))]], {"a": Column(minus=1)}), "different grids"),
        (lambda t: Column(show="rollout", head=2), "has no head"),
        (lambda t: Column(layers=2), "no such option"),
    ],
)
def test_a_mistake_gets_one_sentence(trace, draw, message):
    with pytest.raises(vitviz.VitvizError, match=message):
        draw(trace)


def test_a_generator_of_traces_lets_go_of_whole_photos_and_draws_the_same(model):
    photo, wholes, held = noise_picture(2400, 2400), [], []

    def traced():
        held.append(sum(whole() is not None for whole in wholes))
        trace = model.trace(photo.copy())
        wholes.append(weakref.ref(trace.image))
        return trace

    lean = figures.rollout(traced() for _ in range(7))
    assert held[-1] <= 1 and len(held) == 7
    assert lean.to_bytes("png") == figures.rollout([model.trace(photo)] * 7).to_bytes("png")
    assert not any(layer.attention.nbytes for (trace,) in lean.origin.traces for layer in trace.layers)


@pytest.mark.parametrize(
    "draw",
    [
        partial(figures.buildup, fusion="max", query=(1, 2)),
        partial(figures.heads, layer=1, weighted=True, look="colors"),
        partial(figures.chosen_heads, heads=[(0, 1)], scale="shared", bare=True, width=4, dpi=600),
    ],
)
def test_a_generator_keeps_all_that_its_figure_needs(model, draw):
    traces = [model.trace(noise_picture(2100, 300, seed)) for seed in range(2)]
    assert draw(iter(traces)).to_bytes("pdf") == draw(traces).to_bytes("pdf")
