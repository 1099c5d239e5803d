"""The options that mean the same in every command."""

import functools
import os
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from tqdm import tqdm
from typer import Option

from vitviz.cli.groups import Without
from vitviz.errors import AmbiguousError, VitvizError
from vitviz.files import InputFile, unused_name
from vitviz.models.catalog import DEFAULT_MODEL
from vitviz.models.choice import ModelChoice, load_options
from vitviz.options import Reading
from vitviz.views.settings import RunSettings
from vitviz.views.view import View
from vitviz.vocabulary import Progress, Task

if TYPE_CHECKING:
    from vitviz.models.model import Model
    from vitviz.views.sources import Sources

Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps. By default the GPU, if there is one.")]
TraceSettings = Annotated[RunSettings, Without(("precision",))]
SurveySettings = Annotated[RunSettings, Without(("heads_off",))]
SizeAndReading = Annotated[
    RunSettings, Without(tuple(name for name in RunSettings.offered() if name not in ("size", *Reading.offered())))
]
SizeAlone = Annotated[RunSettings, Without(tuple(name for name in RunSettings.offered() if name != "size"))]
HUB_ID, REVISION = r"[\w.-]+/[\w.-]+", r"(refs/pr/\d+|[\w-]+(\.\d+)*)"  # a file ends in letters, and v1.2 does not


def progress_bar(view: View) -> Progress:
    return functools.partial(tqdm, unit=f" {view.counted}", leave=False, delay=1, disable=None)


@dataclass
class ModelOptions:
    model: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]MODEL[@WEIGHTS[#SET]]",
            help=f"A timm name, a Hub id, a folder or file.py:function; by default {DEFAULT_MODEL}. WEIGHTS is a "
            "checkpoint, and SET one of its sets, such as student. A Hub id may end in @REVISION. "
            "Repeat it to compare.",
        ),
    ] = None
    device: Device = None
    labels: Annotated[str | None, Option(help="A text or JSON file of class names, or imagenet.")] = None
    prompt: Annotated[
        list[str] | None, Option(help="A phrase that becomes a class of a CLIP or SigLIP. Repeatable.")
    ] = None
    task: Annotated[
        Task | None,
        Option(help="What the output is; labels are classes that can hold at once."),
    ] = None
    trained_size: Annotated[str | None, Option(help="The size that the model was trained at, if it cannot tell.")] = (
        None
    )
    normalization: Annotated[
        Literal["imagenet", "half", "clip"] | None, Option(help="The model's input mean and std, by name.")
    ] = None
    mean: Annotated[str | None, Option(help="The model's input mean, as 0.5 or 0.485,0.456,0.406.")] = None
    std: Annotated[str | None, Option(help="The model's input standard deviation, likewise.")] = None
    arch: Annotated[list[str] | None, Option(help="What weights do not reveal, as num_heads=12. Repeatable.")] = None

    def choices(self) -> list[ModelChoice]:
        """The overrides are for the user's own models where there are any, and else for all. Phrases are for all."""
        choices = [parse_model(text) for text in self.model or [DEFAULT_MODEL]]
        own = [choice for choice in choices if choice.weights or choice.is_code] or choices
        overrides = load_options(
            self.labels,
            self.trained_size,
            self.mean,
            self.std,
            self.arch or [],
            task=self.task,
            normalization=self.normalization,
        )
        choices = [choice.given(**overrides) if choice in own else choice for choice in choices]
        return [choice.given(prompts=self.prompt) for choice in choices] if self.prompt else choices

    def sources(self, pictures: list[InputFile], settings: RunSettings) -> "Sources":
        from vitviz.models.preprocessing import size_in_pixels
        from vitviz.views.sources import ChosenPicture, Sources

        if settings.size:
            size_in_pixels(settings.size)
        models = [(choice, _loaded(choice, self.device)) for choice in self.choices()]
        for number, (_, model) in enumerate(models):
            model.name = unused_name(model.name, [earlier.name for _, earlier in models[:number]])
        return Sources(models, [ChosenPicture(file) for file in pictures], settings)


def _loaded(choice: ModelChoice, device: str | None) -> "Model":
    """A question is put in the command's own words."""
    try:
        return choice.load(device)
    except AmbiguousError as error:
        answers = (" ".join(_as_option(*option) for option in one.items()) for one in error.choices.values())
        raise VitvizError(f"{error.doubt}; give {' or '.join(answers)}.") from error


def _as_option(name: str, value: Any) -> str:
    if name == "weight_set":
        return f"#{value} after the checkpoint"
    return f"--{name} {','.join(map(str, value)) if isinstance(value, list) else value}"


def parse_model(text: str) -> ModelChoice:
    """[NAME=]MODEL[@WEIGHTS[#SET]]. Paths hold these signs too, as in epoch=3.ckpt, so those that exist decide."""
    exists = os.path.exists  # unlike Path.exists, it never raises
    ats = [at for at, sign in enumerate(text) if sign == "@"]
    if not ats or exists(text) or exists(text.partition("=")[2]):
        ats = [len(text)]
    at = next((at for at in ats if exists(text[at + 1 :].partition("#")[0])), ats[-1])
    if re.fullmatch(rf"(.*=)?{HUB_ID}@{REVISION}", text) and not exists(text[at + 1 :]) and not exists(text[:at]):
        at = len(text)
    model, weights, names = text[:at], text[at + 1 :], []
    while "=" in model and not exists(model):
        name, _, model = model.partition("=")
        names.append(name)
    weights, _, weight_set = (weights, "", "") if exists(weights) else weights.partition("#")
    if not model:
        raise VitvizError(
            f"--model {text!r} names no model; write it as NAME=MODEL@WEIGHTS, where only MODEL is needed."
        )
    options = {"weight_set": weight_set} if weight_set else {}
    is_code = bool(re.fullmatch(r".+\.py:\w+", model))
    return ModelChoice(model, "=".join(names) or None, InputFile.of(weights) if weights else None, options, is_code)
