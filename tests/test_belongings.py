"""What a browser has brought stays its own, outlasts the page, and is bounded."""

import io
import threading

import pytest
import torch
from simulated import SHAPES
from support import as_bytes, noise_picture, small_vit

import vitviz
from vitviz.analysis.tables import to_csv
from vitviz.errors import VitvizError
from vitviz.experiments.survey import Survey
from vitviz.files import InputFile
from vitviz.models.choice import ModelChoice
from vitviz.ui import belongings, launch, server, visitors
from vitviz.ui.visitors import Visitors

HOUR = 3600
UPLOAD = "Upload pictures"


def pictures(count, name="{}.png"):
    return {name.format(seed): as_bytes(noise_picture(40, 30, seed)) for seed in range(count)}


def add_checkpoint(page, name):
    torch.save(small_vit(seed=1).state_dict(), stream := io.BytesIO())
    source = page.visit.own.models["Three"].source
    choice = ModelChoice(source, None, InputFile("best.pt", stream.getvalue()))
    page.visit.study(page.visit.own.add_model(choice, name))
    return page.run()


def survey(page, files=None):
    page.go("distance").set("Over", "Many")
    if files:
        page.set("From", "Upload files").upload("Pictures", files)
    return page.click("Run the survey")


def test_an_hour_away_keeps_everything_for_that_browser_alone(site):
    page = add_checkpoint(site.open().upload(UPLOAD, pictures(1)), "Ours")
    page.visit.own.restar("Ours", [], [(1, 2)])
    survey(page, pictures(3))
    site.now += HOUR
    site.visitors.sweep()
    again = page.reloaded()
    assert (again["Picture"].value, again["Model"].value) == ("0.png", "Ours")
    assert len(again.export().sources.pictures) == 3 and again.explored()["starred"] == [[1, 2]]
    stranger = site.open("distance", "another browser", **page.address).set("Over", "Many")
    assert "0.png" not in stranger["Picture"].options and "Ours" not in stranger["Model"].options
    assert stranger.visit.own.survey is None and stranger.visit.own.stars == {}


def test_two_tabs_share_their_belongings_and_keep_their_own_views(site):
    first = site.open("heads").upload(UPLOAD, pictures(1)).set("Layer", 0)
    second = site.open("heads", tab="second")
    assert second["Picture"].value == "0.png"
    add_checkpoint(second.set("Picture", "cat").set("Layer", 1), "Ours")
    again = first.reloaded()
    assert (again["Picture"].value, again["Model"].value, again["Layer"].value) == ("0.png", "Three", 0)
    again.set("Model", "Ours").click("Remove")
    assert second.run()["Model"].value == "Three" and "Ours is no longer in the list" in second.words


def test_two_tabs_do_not_undo_each_others_stars():
    own = belongings.Belongings(models={}, stars={"M": [(0, 0)]})
    own.restar("M", [(0, 0)], [(0, 0), (1, 1)])
    own.restar("M", [(0, 0)], [(2, 2)])
    assert own.stars["M"] == [(1, 1), (2, 2)]


def test_the_upload_that_has_to_go_is_named(site, monkeypatch):
    monkeypatch.setattr(belongings, "MOST_UPLOADS", 2)
    page = site.open("heads").upload(UPLOAD, pictures(2)).upload(UPLOAD, {"2.png": pictures(3)["2.png"]})
    assert "has dropped 0.png." in page.words and page["Picture"].options[-2:] == ["1.png", "2.png"]


def test_those_away_longest_make_room_and_those_present_lose_nothing():
    now, present = [0], {"here"}
    everyone = Visitors(100, present.__contains__, lambda: now[0])
    found = {}
    for now[0], name in enumerate(["here", "long gone", "just gone", "new"]):
        found[name] = everyone.arrive(name, name)
        found[name].own.tables = [] if name == "new" else [InputFile(name, bytes([now[0]]) * 30)]
    everyone.make_room(found["new"].own, 35)
    assert [name for name, one in found.items() if one.own.tables] == ["here", "just gone"]
    assert "to make room" in found["long gone"].notice and not found["just gone"].notice
    with pytest.raises(VitvizError, match="no room"):
        everyone.make_room(found["new"].own, 75)
    assert found["just gone"].own.tables


def test_the_number_of_browsers_is_bounded(monkeypatch):
    monkeypatch.setattr(visitors, "MOST_BROWSERS", 2)
    everyone = Visitors(100, {"third"}.__contains__)
    first = everyone.arrive("first", "first")
    first.own.tables = [InputFile("kept.csv", b"x")]
    second = everyone.arrive("second", "second")
    everyone.arrive("third", "third")
    assert everyone.arrive("first", "") is first and everyone.arrive("second", "") is not second


@pytest.fixture
def held_up(monkeypatch):
    """Surveys go a picture at a time, and wait after the fourth until they are told to stop."""
    advance, reached = Survey.advance, threading.Event()
    monkeypatch.setattr("vitviz.experiments.batched.TOKENS_PER_BATCH", {"cpu": 100})

    def start(page, files):
        from vitviz.ui.survey_run import SurveyRun
        from vitviz.views.sources import Sources

        def waiting(self, sources):
            for batch in advance(self, sources):
                if self.done == 4:
                    reached.set()
                    assert run.stopping.wait(30)
                yield batch

        monkeypatch.setattr(Survey, "advance", waiting)
        choice = page.visit.own.models["Two"]
        run = SurveyRun(Sources([(choice, choice.load("cpu"))], []), [InputFile(*one) for one in files.items()])
        page.visit.own.survey_attempt = run
        run.worker.start()
        assert reached.wait(30)
        return run

    return start


def test_a_stopped_survey_is_a_random_part_and_says_so(site, held_up):
    page = site.open("distance", model="Two").set("Over", "Many")
    run = held_up(page, pictures(6, "ants/{}.png") | pictures(6, "bees/{}.png"))
    run.stop()
    run.worker.join()
    names = [picture.file.name for picture in page.run().export().sources.pictures]
    assert len(names) == 4 and {name[:4] for name in names} == {"ants", "bees"}
    assert "stopped after 4 of 12 pictures" in page.words


def test_a_survey_that_nobody_comes_back_to_stops(site, held_up):
    page = site.open("heads").upload(UPLOAD, pictures(1))
    run = held_up(page, pictures(6))
    site.now += HOUR
    site.visitors.sweep()
    assert not run.stopping.is_set()
    site.now += visitors.KEPT_HOURS * HOUR
    site.visitors.sweep()
    run.worker.join()
    again = page.reloaded()
    assert len(run.used) == 4 and "were dropped after 2 hours away" in again.words
    assert again.visit.own.nbytes == 0 and again["Picture"].value == "bee.jpg"


def test_a_failed_survey_leaves_the_good_one(site):
    page = survey(site.open(), pictures(2)).click("Remove them")
    survey(page, {"broken.png": b"x"})
    assert "the one before it is shown" in page.words and len(page.export().sources.pictures) == 2


def test_a_survey_has_the_users_pictures_alone(site):
    cat, other = pictures(2).values()
    page = survey(site.open(), {"cat.jpg": cat}).go("compare").set("Pictures", ["cat.jpg (2)"])
    assert page.export().sources.picture.file.read() == cat
    page.upload(UPLOAD, {"mine.png": other}).go("distance").set("From", "The sidebar's").click("Run the survey")
    assert page.export().sources.picture.file.read() == other


def test_a_survey_at_another_input_is_outdated_everywhere(site):
    page = survey(site.open(size="long:224"), pictures(2))
    assert len(page.go("features").set("Part", "Embeddings").export().sources.pictures) == 2
    export = page.set("Input", "As").export()
    assert (export.sources.settings.size, export.view.depth.from_trace) == (None, True)
    assert "have changed since this survey" in page.go("distance").words


@pytest.fixture
def click_dot(monkeypatch):
    """AppTest cannot click a plot, so the next one that is drawn reports a click."""

    def click(page, dot):
        with monkeypatch.context() as patch:
            patch.setattr("vitviz.ui.controls.clicked_head", lambda key: dot)
            patch.setattr("streamlit.plotly_chart", lambda *_, on_select, **__: on_select())
            return page.run()

    return click


def test_a_dot_opens_at_the_input_that_it_was_measured_at(site, folders, click_dot):
    table = vitviz.survey(vitviz.load(folders["Two"], name="Two"), noise_picture(40, 30), size=128)
    page = site.open("distance").set("Over", "A saved").upload("CSV", {"old.csv": to_csv(table)})
    shown = click_dot(page, ("Two", 1, 0)).explored()
    assert (page.visit.model, page.visit.size, shown["layer"], shown["head"]) == ("Two", "128x128", 1, 0)
    assert shown["query"] and page.go("heads").export().view.query is None  # the centre, and no pin
    survey(page.set("Input", "Whole picture, 224"), pictures(1)).set("Input", "As")
    assert click_dot(page, ("Three", 0, 0)).visit.size == "long:224"


def test_a_dot_does_not_freeze_the_list_of_models(site, click_dot):
    page = add_checkpoint(site.open("distance"), "Ours")
    assert click_dot(page, ("Three", 0, 1)).go("distance")["Models"].value == ["Three", "Ours"]
    assert add_checkpoint(page, "Newer")["Models"].value == ["Three", "Newer"]


def test_a_typed_name_is_not_taken_for_part_of_a_checkpoints(site):
    page = add_checkpoint(site.open("heads"), "no_such_vit_finetuned").set("Model", "Two")
    assert page.type("Model", "no_such_vit").visit.model == "Two" and "no_such_vit" in page.words


def test_saved_tables_that_share_a_baseline_are_joined(site, folders):
    models = {name: vitviz.load(folders["Three"], name=name) for name in ("Base", "A", "B")}
    files = [InputFile(*one) for one in pictures(2).items()]
    first, second = (to_csv(vitviz.survey([models["Base"], models[name]], files)) for name in "AB")
    page = site.open("distance").set("Over", "A saved").upload("CSV", {"a.csv": first}).upload("CSV", {"b.csv": second})
    rows = 2 * SHAPES["Three"]["depth"] * SHAPES["Three"]["num_heads"]
    assert page.export().sources.table()["model"].value_counts().to_dict() == dict.fromkeys(models, rows)
    other = to_csv(vitviz.survey(vitviz.load(small_vit(seed=5), name="Base"), files))
    assert "rename" in page.upload("CSV", {"c.csv": other}).words and len(page.visit.own.tables) == 2


@pytest.fixture
def started(monkeypatch):
    arguments = []
    monkeypatch.setattr(server, "settings", server.settings)
    monkeypatch.setattr(launch.cli, "main", lambda given, _: arguments.extend(given))
    return arguments


@pytest.mark.parametrize(
    ("option", "words"),
    [("--model=vit_tiny_pach16_224", "Did you mean"), ("--size=lomg:448", "A size is"), ("--device=cdua", "cdua")],
)
def test_the_app_does_not_start_with_a_mistake(command, started, option, words):
    status, error = command("app", option)
    assert status == 1 and words in error and not started


def test_a_host_serves_a_class_even_on_loopback(command, started, saved_model):
    command("app", "--model", saved_model, "--host", "127.0.0.1")
    assert "--server.address=127.0.0.1" in started and server.settings.shared
    assert list(belongings.listed_models()) == ["small"]


@pytest.mark.parametrize(("given", "listed"), [("", "ViT-Ti/16"), ("Base=", "Base")])
def test_a_model_of_the_catalog_is_listed_once(command, started, given, listed):
    command("app", "--model", f"{given}vit_tiny_patch16_224")
    models = belongings.listed_models()
    assert [name for name, one in models.items() if "vit_tiny" in one.source] == [listed] == list(models)[:1]


def test_a_large_upload_is_parsed_in_memory():
    """By default, Streamlit's web server passes any file over 1 MB through the disk."""
    import anyio
    from starlette.datastructures import Headers
    from starlette.formparsers import MultiPartParser

    async def body():
        yield b'--x\r\nContent-Disposition: form-data; name="f"; filename="a"\r\n\r\n' + bytes(2**21) + b"\r\n--x--\r\n"

    form = anyio.run(MultiPartParser(Headers({"content-type": "multipart/form-data; boundary=x"}), body()).parse)
    assert form["f"].size == 2**21 and isinstance(form["f"].file._file, io.BytesIO)
