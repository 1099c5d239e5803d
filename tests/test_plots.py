"""Plots with axes: many series, input sizes, names, captions and the user's own axes."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from support import noise_picture, random_trace, small_vit

import vitviz
from vitviz import figures
from vitviz.analysis.summary import summarise
from vitviz.analysis.tables import table_of, to_csv
from vitviz.render.interactive import deletion_figure
from vitviz.render.interactive_depth import depth_figure
from vitviz.views.depth import Depth

RUN = "vit_base_patch16_224@a_long_name_for_a_run"
LAYOUTS = ["shared", "panels", "heatmap", "lines", "sorted", "steps"]
DISTANCES = np.random.default_rng(0).uniform(1, 40, (10, 3, 6, 4))  # [model, image, layer, head]


def survey(names, grid=(3, 3)):
    one = table_of(random_trace(6, 4, grid))
    return pd.concat(
        one.assign(model=name, image=f"{image}.jpg", distance=values.ravel())
        for name, own in zip(names, DISTANCES, strict=False)
        for image, values in enumerate(own)
    )


TEN = survey([f"{RUN}_ep{10 * number}" for number in range(1, 11)])
ONE = survey(["A"])


def lines(axes):
    """Those that join values, without the dots and the uniform level."""
    return [line for line in axes.lines if line.get_zorder() == 2 and len(line.get_xdata())]


def legend(figure):
    return [text.get_text() for one in figure.legends for text in one.get_texts()]


def words(figure):
    return [" ".join(text.split()) for text in (*legend(figure), *(axes.get_title() for axes in figure.axes))]


@pytest.fixture(scope="module")
def curves(model):
    return [vitviz.faithfulness(model, noise_picture(70, 70, seed), size=(32, 48)) for seed in range(3)]


@pytest.fixture(scope="module")
def effects(model):
    return [vitviz.head_effects(model, noise_picture(70, 70, seed), 4, size=(32, 48)) for seed in range(2)]


def test_ten_checkpoints_are_lines_from_light_to_dark_by_default():
    figure = figures.distance(TEN, width="icml")
    (axes,), heads = figure.axes, DISTANCES.mean(1)
    np.testing.assert_allclose([line.get_ydata() for line in lines(axes)], heads.mean(-1))
    assert (np.diff([np.dot(line.get_color()[:3], [0.3, 0.6, 0.1]) for line in lines(axes)]) < 0).all()
    for band, own in zip(axes.collections, heads[[0, -1]], strict=True):
        x, y = band.get_paths()[0].vertices.T
        np.testing.assert_allclose([y[x == 2].min(), y[x == 2].max()], own[2].mean() + np.array([-1, 1]) * own[2].std())
    assert "first and the last line are ±1 standard deviation" in figure.caption
    assert legend(figure)[:10] == [f"ep{10 * number}" for number in range(1, 11)] and axes.get_title() == RUN


@pytest.mark.parametrize(("options", "layers"), [({}, [0, 1, 4, 5]), ({"layers": [-1, 2]}, [2, 5])])
def test_sorted_heads_are_each_layers_means_in_order(options, layers):
    figure = figures.distance(ONE, layout="sorted", **options)
    expected = np.sort(DISTANCES[0].mean(0)[layers])
    np.testing.assert_allclose([line.get_ydata() for line in lines(figure.axes[0])], expected)
    assert legend(figure)[:-1] == [f"Layer {layer}" for layer in layers]


def test_steps_come_from_the_user_or_the_table_and_never_from_names():
    table, steps = survey(["ep1", "ep2", "ep3"]), [500, 0, 20]
    in_column = table.assign(step=table["model"].map({"ep1": 500, "ep2": 0, "ep3": 20}))
    for figure in (
        figures.distance(table, steps=steps, layers=[3]),
        figures.distance(in_column, layout="steps", layers=[3]),
        figures.distance(in_column.assign(model="One run"), layout="steps", layers=[3]),
    ):
        (line,) = lines(figure.axes[0])
        np.testing.assert_allclose(line.get_data(), [[0, 20, 500], DISTANCES[[1, 2, 0], :, 3].mean((1, 2))])
        assert "at steps 0, 20 and 500" in figure.caption
    with pytest.raises(vitviz.VitvizError, match="step of ep1 is not known"):
        figures.distance(table, layout="steps")


def test_each_run_has_its_own_panel():
    table = survey(list("abcd"))
    table = table.assign(step=table["model"].isin(["b", "d"]) * 100, model=np.where(table["model"] < "c", "A", "B"))
    figure = figures.distance(table, layout="steps", layers=[0])
    assert [axes.get_title() for axes in figure.axes] == ["A", "B"]
    np.testing.assert_allclose(lines(figure.axes[1])[0].get_ydata(), DISTANCES[2:4, :, 0].mean((1, 2)))


@pytest.mark.parametrize("saving", [{}, {"sep": ";", "decimal": ","}])
def test_the_command_plots_a_column_that_the_user_added(command, saving):
    table = ONE.assign(mine=-ONE["distance"].where(ONE["image"] != "0.jpg"), remark="fine")
    table.to_csv("own.csv", index=False, **saving)
    assert command("distance", "own.csv", "--statistic", "mine", "--layout", "lines", "-o", "plot.svg") == (0, "")
    figure = vitviz.redo("plot.json")
    (axes,), expected = figure.axes, -DISTANCES[0, 1:].mean((0, 2))
    np.testing.assert_allclose(lines(axes)[0].get_ydata(), expected)
    assert axes.get_ylabel() == "mine" and axes.get_ylim()[0] < expected.min() and "2 images" in figure.caption


def test_the_command_and_its_recipe_keep_steps_and_layers(command, tmp_path):
    (tmp_path / "run.csv").write_bytes(to_csv(survey(["a", "b"])))
    assert command("distance", "run.csv", "--steps", "30,10", "--layers", "-1", "--pixels", "-o", "plot.svg") == (0, "")
    (line,) = lines(vitviz.redo("plot.json").axes[0])
    np.testing.assert_allclose(line.get_data(), [[10, 30], DISTANCES[[1, 0], :, -1].mean((1, 2))])


@pytest.mark.parametrize("same_pictures", [True, False])
def test_one_model_at_two_sizes_is_never_pooled(model, same_pictures):
    pictures = [noise_picture(70, 70, seed) for seed in range(2)]
    small, large = (vitviz.survey(model, pictures, size=size) for size in (64, 112))
    both = pd.concat([small, large if same_pictures else large.assign(image="other " + large["image"])])
    means = np.array([table.groupby("layer")["distance"].mean() for table in (small, large)])
    for options, sides in (({}, [[64], [112]]), ({"relative_distance": False}, 1)):
        figure = figures.distance(both, **options)
        np.testing.assert_allclose([line.get_ydata() for line in lines(figure.axes[0])], means / sides)
        assert legend(figure)[:2] == ["64×64 px", "112×112 px"]
        assert "2 images at 64×64 px" in figure.caption and "2 images at 112×112 px" in figure.caption
        assert ("(px)" in figure.axes[0].get_ylabel()) == bool(options) != ("fractions" in figure.caption)


def test_pictures_that_keep_their_shapes_are_one_series(model):
    table = vitviz.survey(model, [noise_picture(90, 45), noise_picture(60, 90)], size="long:96")
    assert len(summarise(table, "distance")) == 1
    assert "2 images at 96 px on the longer side" in figures.distance(table).caption


def test_deletion_curves_of_several_pictures_are_their_mean(curves):
    figure = figures.deletion_curves(pd.concat(curves))
    own = np.array([table.query("method == 'rollout' and order == 'lowest first'")["probability"] for table in curves])
    at = [words.split(",")[0] for words in legend(figure)].index("Rollout")
    np.testing.assert_allclose(lines(figure.axes[1])[at].get_ydata(), own.mean(0))
    bars = np.array(figure.axes[1].collections[at].get_segments())[..., 1]
    np.testing.assert_allclose(bars.T, stats.t.interval(0.95, 2, own.mean(0), stats.sem(own)))
    gaps = [table.query("method == 'rollout'")["gap"].iloc[0] for table in curves]
    gap = f"{np.mean(gaps):z.2f} ± {stats.sem(gaps) * 4.303:.2f}".replace("-", "−")
    assert legend(figure)[at] == f"Rollout, gap {gap}" and "Small; 3 images at 32×48 px" in figure.caption


def test_captions_from_the_library_name_the_model_class_and_size(model, curves, effects):
    predicted = model.trace(noise_picture(70, 70), size=(32, 48)).predictions(1)[0][1]
    deletion, one, both = (
        figures.deletion_curves(curves[0]),
        *map(figures.head_effects, (effects[0], pd.concat(effects))),
    )
    assert f"Probability of {predicted} " in deletion.caption and f"logit of {model.labels[4]} " in one.caption
    assert all("Small; 1 image at 32×48 px." in figure.caption for figure in (deletion, one))
    assert "2 images" in both.caption
    mean = (effects[0]["effect"] + effects[1]["effect"]).to_numpy().reshape(3, 3).T / 2
    np.testing.assert_allclose(both.axes[0].collections[0].get_array(), mean)


@pytest.mark.parametrize(("width", "font_size"), [("neurips", 9), ("cvpr-full", 8)])
def test_fig7_is_three_abreast_with_its_titles_in_line(model, width, font_size):
    figure = figures.inspection(model, ONE.assign(distance=ONE["head"] * 10.0), width=width, font_size=font_size)
    figure.draw_without_rendering()
    boxes = [axes.get_position() for axes in figure.axes]
    assert np.ptp([box.y1 for box in boxes]) < 1e-3 and boxes[0].x1 < boxes[1].x0 < boxes[1].x1 < boxes[2].x0
    assert 0 == figure.caption.index("Left:") < figure.caption.index("Centre:") < figure.caption.index("Right:")
    axes = figure.axes[2]
    above_the_axis = (axes.transData.transform((0, 0))[1] - axes.bbox.y0) * 72 / figure.dpi
    assert above_the_axis > max(line.get_markersize() for line in axes.lines if line.get_marker()) / 2


def test_fig7s_caption_follows_its_panels_into_one_column(model):
    assert "Bottom: Mean attention" in figures.inspection(model, ONE, width="cvpr").caption


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_renamed_model_has_one_name_everywhere(layout):
    table = survey(["ViT-B/16", "ViT-B/16 AugReg"])
    table = pd.concat([table.assign(step=0), table.assign(step=9)]) if layout == "steps" else table
    figure = figures.distance(table, layout=layout, text={"ViT-B/16": "Google"})
    assert {"Google", "ViT-B/16 AugReg"} <= set(words(figure)) and "Google and ViT-B/16 AugReg" in figure.caption


def test_a_lone_model_is_renamed_in_every_plot(model, trace, curves, effects):
    text = {"text": {"Small": "Ours"}}
    lone, three = figures.distance(trace, **text), figures.inspection(model, table_of(trace), **text)
    assert "Ours, 1 image" in words(lone) and "Ours, 1 image" in words(three)
    for figure in lone, three, figures.deletion_curves(curves[0], **text), figures.head_effects(effects[0], **text):
        assert "Ours" in figure.caption and "Small" not in figure.caption


@pytest.mark.parametrize("layout", LAYOUTS[:-1])
def test_long_names_that_differ_at_the_end_are_told_apart(layout):
    figure = figures.distance(survey([f"{RUN * 4}_ep10", f"{RUN * 4}_ep30"]), layout=layout, width="icml")
    assert {text[-4:] for text in words(figure)} >= {"ep10", "ep30"}


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: figures.distance([1, 2]), "table of vitviz.survey; got list"),
        (lambda: figures.distance(ONE[:0]), "no rows"),
        (lambda: figures.distance(pd.concat([ONE, ONE.drop(columns="model")])), "name no model"),
        (lambda: figures.distance(ONE, statistic="entropie"), "choose one of distance, .*entropy"),
        (lambda: figures.distance(ONE, statistic="image"), "has text"),
        (lambda: figures.distance(ONE.assign(mine=np.nan), statistic="mine"), "all blank"),
        (lambda: figures.distance(TEN, steps=[1, 2]), "one step for each model"),
        (lambda: figures.distance(TEN, steps=[1] * 10), "no step twice"),
        (lambda: figures.distance(ONE, layout="sorted", layers=[6]), "from 0 to 5"),
        (lambda: figures.distance(ONE, layers=[1]), "sorted and steps"),
        (lambda: figures.distance(ONE, layout="sorted", relative_depth=True), "no axis of depth"),
        (lambda: figures.distance(ONE, text={"Lyer": "Depth"}), "Layer"),
        (lambda: figures.distance(ONE, ax="left"), "Axes; got str"),
        (lambda: figures.distance(ONE, ax=Figure().subplots(), width=3), "leave width out"),
        (lambda: figures.distance(TEN, ax=Figure().subplots(), layout="panels"), "has 10; got 1"),
        (lambda: figures.deletion_curves(ONE), "vitviz.faithfulness"),
        (lambda: figures.head_effects(TEN.assign(effect=1.0)), "shows one model"),
        (lambda: figures.embedding_filters("vit_tiny_patch16_224"), "vitviz.load"),
        (lambda: figures.inspection(vitviz.load(small_vit()), None), "vitviz.survey"),
    ],
)
def test_wrong_input_gets_one_sentence(draw, message):
    with pytest.raises(vitviz.VitvizError, match=message):
        draw()


@pytest.mark.parametrize(
    "name", ["distance", "head_effects", "deletion_curves", "embedding_filters", "position_similarity"]
)
def test_a_plot_goes_into_the_users_axes_in_their_style(model, curves, effects, name):
    subject = {"distance": ONE, "head_effects": effects[0], "deletion_curves": curves[0]}.get(name, model)
    style = {"font.size": 13, "font.family": "serif", "axes.prop_cycle": matplotlib.rcsetup.cycler(color=["#123456"])}
    with matplotlib.rc_context(style | {"lines.linewidth": 2.5}):
        figure = Figure((12, 3))
        other, *pair = figure.subplots(1, 3)
        own = pair if name == "deletion_curves" else pair[0]

        def state():
            places = [axes.get_position(original=True).bounds for axes in figure.axes]
            return dict(matplotlib.rcParams), places, figure.get_children(), other.get_children(), figure.bbox.bounds

        before = state()
        assert getattr(figures, name)(subject, ax=own) is own
        assert state() == before and pair[0].has_data()
    assert pair[0].get_title() and pair[0].title.get_fontfamily() == ["serif"]
    assert pair[0].xaxis.label.get_fontsize() == 13
    if name in ("distance", "deletion_curves"):
        assert {(line.get_color(), line.get_linewidth()) for line in lines(pair[0])} == {("#123456", 2.5)}


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_the_users_legend_keeps_their_own_entries_and_stays_on_their_figure(layout):
    figure = Figure(layout=layout)
    axes = figure.subplots()
    axes.axhline(3, label="Theirs")
    figures.distance(survey(["A", "B"]), ax=axes, text={"Uniform attention": ""})
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["Theirs", "A", "B"]
    figure.draw_without_rendering()
    box = axes.get_legend().get_window_extent()
    assert box.y0 >= 0 and box.overlaps(axes.bbox) == (layout is None)


@pytest.mark.parametrize("layout", ["lines", "sorted", "steps"])
def test_the_page_draws_the_lines_that_print_does(layout):
    view = Depth(layout=layout, steps=tuple(range(10)))
    plot = view.plot_of(TEN)
    parts = depth_figure(plot, view.chart(plot)).data
    on_page = [part.y for part in parts if part.line.width == 2]
    figure = figures.distance(TEN, layout=layout, steps=range(10))
    np.testing.assert_allclose(on_page, [line.get_ydata() for axes in figure.axes for line in lines(axes)])


def test_the_deletion_axes_titles_fit_half_a_phone(curves):
    layout = deletion_figure(curves[0]).to_dict()["layout"]
    assert max(len(line) for name in ("xaxis", "xaxis2") for line in layout[name]["title"]["text"].split("<br>")) < 16


def test_several_runs_get_a_panel_each_and_crowded_steps_a_log_axis(trace):
    one, steps = table_of(trace), [0, 100, 300, 1000, 20_000]
    table = pd.concat(one.assign(model=name, step=step) for name in ("Ours", "Base") for step in steps)
    figure = figures.distance(table)
    assert [(axes.get_title(), axes.get_xscale()) for axes in figure.axes] == [("Ours", "symlog"), ("Base", "symlog")]
    assert figure.axes[0].lines[0].get_xdata().tolist() == steps


def test_the_start_that_checkpoints_share_is_renamed_in_the_caption_too(trace):
    table = pd.concat(table_of(trace).assign(model=f"vit_tiny_patch16_224@ep{epoch}") for epoch in range(5))
    assert "Ours (ep0, " in figures.distance(table, text={"vit_tiny_patch16_224": "Ours"}).caption
