"""From an uploaded folder to a head, a case and a sheet, by clicks on the plot and on the pictures."""

import json
from urllib.parse import parse_qs, urlparse

from PIL import Image
from playwright.sync_api import expect
from support import noise_picture


def test_a_head_and_a_case_open_by_a_click(visit, small_app, tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / "set" / folder).mkdir(parents=True)
    mask = Image.new("L", (48, 48))
    mask.paste(255, (8, 8, 30, 30))
    for seed in range(3):
        noise_picture(48, 48, seed).save(tmp_path / "set" / "images" / f"{seed}.png")
        mask.save(tmp_path / "set" / "masks" / f"{seed}.png")
    tab = visit(small_app.url + "evaluate", wait=False)
    page = tab.page
    page.get_by_role("region", name="Pictures", exact=True).locator("input").set_input_files(tmp_path / "set")
    expect(page.get_by_text("3 pictures with masks uploaded")).to_be_visible()
    tab.click("Run the evaluation")
    assert rb"\toprule" in tab.download("LaTeX table")
    tab.click("Which heads")
    cell = page.locator(".scatterlayer .point").nth(1).bounding_box()
    page.mouse.click(cell["x"] + cell["width"] / 2, cell["y"] + cell["height"] / 2)
    tab.explorer.wait_for()
    tab.settle()
    view = json.loads(parse_qs(urlparse(page.url).query)["view"][0])
    assert (view["layer"], view["head"], view["wants_readout"]) == (0, 1, True)
    tab.go("Evaluate")
    tab.click("Cases to look at")
    case = page.get_by_test_id("stCheckbox").filter(has_text=".png").last
    name = case.inner_text().strip()
    case.locator("label").click()
    assert [one["name"] for one in tab.export("Export 1 ticked").recipe["pictures"]] == [name]
    tile = page.locator(".tile").last.bounding_box()
    page.mouse.click(tile["x"] + tile["width"] / 2, tile["y"] + tile["height"] / 2)
    expect(page.get_by_text("Can the map be trusted?")).to_be_visible()
    expect(tab.sidebar.get_by_role("combobox").first).to_have_value(name)
