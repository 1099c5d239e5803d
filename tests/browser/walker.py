"""A visitor who clicks at random, and keeps a record of what was chosen."""

import io
import re
from dataclasses import dataclass, field

import numpy as np
from PIL import Image
from playwright.sync_api import expect
from support import ASSETS, as_bytes, noise_picture

import vitviz

SIZES = {None: "As the model was trained", "long:224": "Whole picture, 224 px", "long:336": "Whole picture, 336 px"}
SAMPLES = ("cat.jpg", "rocket.jpg", "astronaut.jpg")
METHODS = {
    "combined": "Combined (vitviz)",
    "libra_fullgrad": "Libra FullGrad+",
    "gradient_rollout": "Gradient-weighted rollout",
}
STATISTICS = {
    "entropy": "Entropy",
    "extra_share": "Share on extra tokens",
    "distance_renormalized": "Distance, renormalised",
}


@dataclass
class Chosen:
    """Only the walker's own moves change it."""

    picture: str
    model: str
    display: dict
    page: str = "Explore"
    size: str | None = None
    beside: str | None = None
    direction: str = "from"
    weighted: bool = False
    wants_readout: bool = False
    fusion: str = "mean"
    method: str = "combined"
    statistic: str = "distance"
    font_size: int = 8
    crops: dict = field(default_factory=dict)
    pins: dict = field(default_factory=dict)
    """Both by picture."""
    layers: dict = field(default_factory=dict)
    heads: dict = field(default_factory=dict)
    stars: dict = field(default_factory=dict)
    """All three by model."""
    classes: dict = field(default_factory=dict)
    """By (model, picture)."""
    columns: list | None = None
    """The model of each of Compare's columns."""


class Walker:
    def __init__(self, tab, models, chosen, dice):
        self.tab, self.page, self.models, self.chosen, self.dice = tab, tab.page, models, chosen, dice
        self.files = {path.name: path.read_bytes() for path in ASSETS.glob("*.jpg")}
        self.uploads = []
        self.pane = self.page.locator(".pane").first

    def trace(self, model=None, picture=None, **options):
        picture = picture or self.chosen.picture
        options = {"size": self.chosen.size, "crop": self.chosen.crops.get(picture)} | options
        return self.models[model or self.chosen.model].trace(self.files[picture], **options)

    def other(self, options, current):
        return self.dice.choice([one for one in options if one != current])

    def go(self, page):
        self.chosen.page = page
        self.tab.go(page)

    # On any page.

    def pick_picture(self):
        self.chosen.picture = self.other([*SAMPLES, *self.uploads, *self.chosen.pins], self.chosen.picture)
        self.tab.pick("Picture", self.chosen.picture, self.tab.sidebar)

    def upload_wide(self):
        self._upload(420, 170)

    def upload_tall(self):
        self._upload(190, 380)

    def _upload(self, *size):
        name = self.chosen.picture = f"mine{len(self.uploads)}.png"
        self.files[name] = as_bytes(noise_picture(7, 7, self.dice.randrange(10**6)).resize(size))
        self.uploads.append(name)
        self.tab.upload(name, self.files[name])

    def pick_model(self):
        self.chosen.model = self.other(self.models, self.chosen.model)
        self.tab.pick("Model", self.chosen.model, self.tab.sidebar)

    def pick_size(self):
        self.chosen.size = self.other(SIZES, self.chosen.size)
        self.tab.pick("Input", SIZES[self.chosen.size])

    def reload(self):
        self.page.reload()

    def crop(self):
        """Or uses the whole picture again."""
        chosen = self.chosen
        self.page.locator(".st-key-crop button:visible").click()
        if chosen.crops.pop(chosen.picture, None):
            self.tab.click("Use the whole picture", self.tab.dialog)
        else:
            width, height = Image.open(io.BytesIO(self.files[chosen.picture])).size
            chosen.crops[chosen.picture] = [self._move_left_edge(), 0, width, height]
            self.tab.click("Crop", self.tab.dialog)
        expect(self.tab.dialog).to_have_count(0)

    def _move_left_edge(self):
        edge, preview = self.tab.dialog.get_by_role("slider").first, self.tab.dialog.get_by_alt_text("The crop")
        before = preview.get_attribute("src")
        edge.press("PageUp")
        expect(preview).not_to_have_attribute("src", before)
        self.tab.settle()
        return int(edge.input_value())

    def abandon_a_dialog(self):
        if self.dice.random() < 0.5:
            self.page.locator(".st-key-crop button:visible").click()
            self._move_left_edge()
        else:
            self.tab.click("Your checkpoint")
            self.tab.dialog.get_by_label("Name in figures").fill("Never added")
        self.page.keyboard.press("Escape")  # which, with no dialog, would let go of the pin
        expect(self.tab.dialog).to_have_count(0)

    def change_the_font_size(self):
        self.chosen.font_size = self.other((7, 8, 9), self.chosen.font_size)
        self.tab.click("Export")
        self.tab.pick("Type size (pt)", str(self.chosen.font_size), self.tab.dialog)
        self.tab.dialog.get_by_role("button", name="Close").click()

    # In the explorer.

    def pin(self):
        """Not on the cell that is shown as the query, which would let it go."""
        trace, stage = self.trace(), self.pane.locator(".stage").bounding_box()
        rows, cols = trace.grid
        shown = self.pane.locator(".scale-name").text_content()
        row, col = self.dice.choice([cell for cell in np.ndindex(rows, cols) if f"patch {cell}" not in shown])
        left, top, right, bottom = trace.box
        within = np.divide((col + self.dice.uniform(0.3, 0.7), row + self.dice.uniform(0.3, 0.7)), (cols, rows))
        corner, scale = (
            np.array([stage["x"], stage["y"]]),
            np.divide((stage["width"], stage["height"]), trace.image.size),
        )
        click = np.rint(corner + scale * ((left, top) + within * (right - left, bottom - top)))
        self.page.mouse.click(*click.tolist())
        self.chosen.pins[self.chosen.picture] = vitviz.Point(*(float(f"{at:.4g}") for at in (click - corner) / scale))

    def show_the_readout(self):
        if (release := self.page.locator(".release")).is_enabled():
            release.click()
            self.chosen.pins.pop(self.chosen.picture, None)
            self.chosen.wants_readout = True

    def pick_head(self):
        chosen, (layer, head) = self.chosen, self.shown_head(self.pane)
        heads = self.models[chosen.model].heads
        line = -1 if head is None else head
        to_layer, to_line = self.other(range(len(heads)), layer), self.other(range(-1, heads[0]), line)
        self.pane.locator(".thumbs canvas").focus()
        for steps, keys in [(to_layer - layer, ("Left", "Right")), (to_line - line, ("Up", "Down"))]:
            for _ in range(abs(steps)):
                self.page.keyboard.press(f"Arrow{keys[steps > 0]}")
        chosen.layers[chosen.model], chosen.heads[chosen.model] = to_layer, None if to_line < 0 else to_line

    def shown_head(self, pane):
        title = re.fullmatch(r"Layer (\d+), (?:head (\d+)|mean of heads)", pane.locator(".title").text_content())
        return int(title[1]), title[2] and int(title[2])

    def star(self):
        self.chosen.stars.setdefault(self.chosen.model, set()).symmetric_difference_update([self.shown_head(self.pane)])
        self.pane.locator(".star").click()

    def pick_beside(self):
        chosen = self.chosen
        shown = None if chosen.beside == chosen.model else chosen.beside
        chosen.beside = self.other([None, *(name for name in self.models if name != chosen.model)], shown)
        self.tab.pick("Second model", f"Beside {chosen.beside}" if chosen.beside else "One model")

    # On the pages that have the option.

    def turn_the_direction(self):
        self.chosen.direction = self.other(("from", "to"), self.chosen.direction)
        if self.chosen.page == "Explore":
            self.page.locator(".direction").select_option(self.chosen.direction)
        else:
            self._in_popover("Method", "Looks at" if self.chosen.direction == "from" else "Looked at by")

    def switch_weighting(self):
        self.chosen.weighted = not self.chosen.weighted
        if self.chosen.page == "Explore":
            self.page.locator(".weighted input").click()
        else:
            self._in_popover("Method", "Weighted by value")

    def switch_log_scale(self):
        self.chosen.display["log"] = not self.chosen.display["log"]
        if self.chosen.page == "Explore":
            self.page.locator(".display summary").click()
            self.page.locator("[name=log]").click()
            self.page.keyboard.press("Escape")
        else:
            self._in_popover("Display", "Log scale")

    def pick_fusion(self):
        self.chosen.fusion = self.other(("mean", "max", "min"), self.chosen.fusion)
        self._in_popover("Method", self.chosen.fusion.capitalize())

    def _in_popover(self, popover, words):
        body = self.page.get_by_test_id("stPopoverBody").filter(visible=True)
        self.tab.click(popover)
        body.get_by_text(words, exact=True).click()
        self.tab.settle()
        self.page.keyboard.press("Escape")
        expect(body).to_have_count(0)

    def slide_the_layer(self):
        chosen, depth = self.chosen, len(self.models[self.chosen.model].heads)
        slider = self.page.get_by_test_id("stMain").get_by_role("slider").last
        layer = int(slider.input_value())
        chosen.layers[chosen.model] = self.other([at for at in (layer - 1, layer + 1) if 0 <= at < depth], layer)
        slider.press("ArrowLeft" if chosen.layers[chosen.model] < layer else "ArrowRight")

    def pick_class(self):
        chosen, labels = self.chosen, self.models[self.chosen.model].labels
        shown = self.page.get_by_role("combobox", name="Class", exact=True).input_value().partition(" · ")[0]
        name = self.other(labels, shown)
        chosen.classes[chosen.model, chosen.picture] = labels.index(name)
        self.tab.pick("Class", name)

    def pick_method(self):
        self.chosen.method = self.other(METHODS, self.chosen.method)
        self.tab.pick("Method", METHODS[self.chosen.method])

    def pick_statistic(self):
        self.chosen.statistic = self.other(STATISTICS, self.chosen.statistic)
        self.tab.pick("Statistic", STATISTICS[self.chosen.statistic])

    def add_a_column(self):
        """Of another model. It is a head after a rollout, and a rollout after a head."""
        columns = self.chosen.columns or [self.chosen.model]
        self.chosen.columns = [*columns, self.other(self.models, columns[-1])]
        self.tab.click("Add a column")
        self.tab.pick(f"Model {len(columns) + 1}", self.chosen.columns[-1])
