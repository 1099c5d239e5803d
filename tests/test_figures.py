import io
import itertools
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pandas as pd
import pypdf
import pytest
from families import FAMILIES
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image
from support import made_trace, noise_picture, random_trace

import vitviz
from vitviz import figures
from vitviz.analysis.tables import table_of
from vitviz.render.canvas import print_style
from vitviz.render.depth import DepthPlot
from vitviz.render.interactive_depth import depth_figure
from vitviz.views.depth import Depth

ODD = r"x_1$ <b>&amp; 50% \a"


def compared(layers=12):
    names = ["Baseline", "vit_base_patch16_224@checkpoint_with_a_long_name"]
    table = table_of(random_trace(layers, 4, (3, 3)))
    return pd.concat(
        [table.assign(model=name, image=str(n), distance=table["distance"] + n) for name in names for n in range(3)]
    )


FIGURES = {
    "heads": lambda model, **page: figures.heads(
        random_trace(1, 16, (4, 4)), log=True, query=(1, 1), outline=True, **page
    ),
    "chosen": lambda model, **page: figures.chosen_heads([random_trace(2, 2, (3, 4))] * 2, [(0, 1), (1, None)], **page),
    "buildup": lambda model, **page: figures.buildup(random_trace(24, 1, (2, 6)), **page),
    "rollout": lambda model, **page: figures.rollout([random_trace(1, 1, (8, 2)), random_trace(1, 1, (2, 8))], **page),
    **{
        f"{layout}, {layers} layers": lambda model, layout=layout, layers=layers, **page: figures.distance(
            compared(layers), layout=layout, **page
        )
        for layout in ("shared", "panels", "heatmap", "lines", "sorted")
        for layers in (1, 24)
    },
    "filters": figures.embedding_filters,
    "positions": figures.position_similarity,
    "inspection": lambda model, **page: figures.inspection(model, compared(), **page),
    "deletion": lambda model, **page: figures.deletion_curves(vitviz.faithfulness(model, noise_picture(9, 9)), **page),
    "effects": lambda model, **page: figures.head_effects(vitviz.head_effects(model, noise_picture(9, 9)), **page),
}


def drawn_texts(figure):
    """The box of each text that is really drawn."""
    boxes, draw = {}, Text.draw

    def noting(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            boxes[id(text)] = (text.get_text(), text.get_window_extent(renderer))

    with print_style(figure.page), pytest.MonkeyPatch.context() as patch:
        figure.fix_layout()
        figure.set_dpi(200)
        patch.setattr(Text, "draw", noting)
        FigureCanvasAgg(figure).draw()
    return list(boxes.values())


@pytest.mark.parametrize(("width", "inches"), [("icml", 3.25), ("cvpr-full", 6.875), ("140mm", 140 / 25.4)])
@pytest.mark.parametrize("name", FIGURES)
def test_every_figure_is_fit_for_print(model, name, width, inches):
    figure = FIGURES[name](model, width=width, title=ODD)
    (page,) = pypdf.PdfReader(io.BytesIO(figure.to_bytes("pdf"))).pages
    assert float(page.mediabox.width) == pytest.approx(72 * inches, abs=0.01)
    fonts = [font.get_object() for font in page["/Resources"]["/Font"].values()]
    assert all("/FontFile2" in font["/DescendantFonts"][0]["/FontDescriptor"] for font in fonts)
    assert {float(operands[1]) for operands, operator in page.get_contents().operations if operator == b"Tf"} == {8}
    assert ODD in page.extract_text()
    texts = drawn_texts(figure)
    for words, box in texts:
        assert box.x0 > -1 and box.y0 > -1 and box.x1 < figure.bbox.x1 + 1 and box.y1 < figure.bbox.y1 + 1, words
    for (first, one), (second, other) in itertools.combinations(texts, 2):
        assert not one.padded(-1).overlaps(other.padded(-1)), (first, second)


@pytest.mark.parametrize("kind", ["pdf", "svg", "png"])
def test_files_repeat_whatever_matplotlibs_settings(trace, kind):
    first = figures.heads(trace).to_bytes(kind)
    with matplotlib.rc_context({"font.size": 30, "savefig.bbox": "tight", "text.usetex": True}):
        assert figures.heads(trace).to_bytes(kind) == first


def test_a_solved_layout_repeats(model):
    assert len({figures.inspection(model, compared(3)).to_bytes("svg") for _ in range(8)}) == 1


def test_savefig_gives_real_fonts_and_the_dpi_asked_for(trace, tmp_path):
    figure = figures.rollout(trace, width="3in", dpi=200)
    figure.savefig(tmp_path / "a.pdf")
    figure.savefig(tmp_path / "a.png")
    assert b"/Type3" not in (tmp_path / "a.pdf").read_bytes() and Image.open(tmp_path / "a.png").width == 600


def test_svg_has_real_text_and_each_photo_once(trace):
    root = ET.fromstring(figures.heads(trace, title=ODD).to_bytes("svg"))
    assert ODD in [text.text for text in root.findall(".//{*}text")]
    assert len(root.findall(".//{*}image")) == 2 + 4 + 1  # the photo in colour and in grey, the maps and the colour bar


def test_twelve_heads_over_48_megapixels_stay_small():
    trace = random_trace(1, 12, (14, 14), image=noise_picture(800, 600).resize((8000, 6000), Image.Resampling.NEAREST))
    figure = figures.heads(trace, width="cvpr-full")
    assert len(figure.to_bytes("pdf")) < 3e6 and len(figure.to_bytes("svg")) < 3e6


def test_words_can_be_replaced_or_hidden(trace):
    words = [text for text, _ in drawn_texts(figures.distance(trace, text={"Layer": "Depth", "Uniform attention": ""}))]
    assert "Depth" in words and not {"Layer", "Uniform attention"} & set(words)
    assert drawn_texts(figures.rollout(trace, bare=True)) == []


def test_a_head_resting_on_cls_is_drawn_hollow_at_its_value():
    resting = np.full((10, 10), 0.03)
    resting[:, 0] = 0.73
    trace = made_trace([[resting, np.full((10, 10), 0.1)]], (3, 3))
    dots = {
        line.get_mfc(): line.get_ydata() for line in figures.distance(trace).axes[0].lines if line.get_marker() == "o"
    }
    distances = vitviz.head_stats(trace)["distance"]
    assert dots.pop("white") == distances[0] and list(dots.values()) == [distances[1]]


def test_a_model_without_position_embeddings_says_so(trace):
    figure = figures.inspection(vitviz.load(FAMILIES["timm dinov3"].module()), table_of(trace))
    assert any("no learned position embeddings" in " ".join(text.split()) for text, _ in drawn_texts(figure))


def test_names_stay_text_in_plotly(trace):
    plot = DepthPlot(table_of(trace).assign(model="<b>x</b>"))
    names = [part.name for part in depth_figure(plot, Depth().chart(plot)).data]
    assert "&lt;b&gt;x&lt;/b&gt;, 1 picture" in names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": "wide"}, "83mm"),
        ({"cmap": "virdis"}, "viridis"),
        ({"colour": 1}, "no such option"),
        ({"dpi": 1e6}, "1200"),
    ],
)
def test_bad_options_are_named(trace, options, message):
    with pytest.raises(vitviz.VitvizError, match=message):
        figures.heads(trace, **options)
