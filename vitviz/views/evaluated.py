"""The sources of a view whose evaluation has been run."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

from vitviz.datasets import Example
from vitviz.experiments.evaluation.run import Evaluation
from vitviz.views.protocol import MASKS, Protocol, companion_files
from vitviz.views.sources import Sources


@dataclass(eq=False, kw_only=True)
class Evaluated(Sources):
    evaluation: Evaluation


def settled(
    protocol: Protocol, sources: Sources, run: Evaluation, examples: Iterable[Example]
) -> tuple[Protocol, Evaluated]:
    """For the views of a run, finished or stopped: those of the sources' pictures that are done, and what they used."""
    pictures = [one for one in sources.pictures if one.file.name in run.rows.places]
    names = dict.fromkeys(one.file.name for one in pictures)
    used = dict.fromkeys(file for name in names for file in (run.masks.files_of(name) if run.masks else ()))
    masks = [replace(file, name=file.name.removeprefix(f"{MASKS}/")) for file in used]
    saved = {method: [file for name in names for file in own.of(name)] for method, own in run.saved.items()}
    own = {field.name: getattr(sources, field.name) for field in fields(Sources)}
    done = replace(Evaluated(**own, evaluation=run), pictures=pictures, map_files=companion_files(masks, saved))
    labels = {one.name: one.label for one in examples if one.label is not None and one.name in names}
    # These two rules look at all the labels, and some may not be among these pictures'.
    are_only_groups = protocol.classes == "groups" and not run.has_answers
    classes = run.classes if protocol.classes == "order" or are_only_groups else protocol.classes
    return protocol.changed(labels=labels, classes=classes), done.with_settings(ranges=run.feeder.ranges)


def finished(protocol: Protocol, sources: Sources) -> Evaluation:
    if isinstance(sources, Evaluated):
        return sources.evaluation
    run, examples = protocol.evaluation(sources)
    sources.follow(run, run.advance(examples))
    return run
