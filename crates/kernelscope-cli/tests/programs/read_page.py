"""read_page.py FILE SCENARIO: uses a report in headless Chromium, as a reader would."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright


def names(page):
    return page.locator("#list tbody th").all_text_contents()


def demo(page):
    headings = page.locator("h2:visible").all_text_contents()
    assert headings[:3] == ["What to fix", "Where the time went", "Kernels"], headings
    expect(page.locator("#detail .chart .point").first).to_be_attached()
    expect(page.locator("#detail .chart")).to_contain_text("p99")
    expect(page.locator("#over-time .js-fill")).to_be_attached()
    expect(page.locator("#flames")).to_contain_text("frame")

    # By keyboard alone: past the theme and the search, sort by name, and go down the list.
    for key in ["Tab", "Tab", "Tab", "Enter", "Enter"]:
        page.keyboard.press(key)
    assert names(page) == ["invert", "edges", "blur"]
    for _ in range(page.locator("#list thead th").count()):
        page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#detail h3").first).to_have_text("edges")
    expect(page.locator("#detail")).to_contain_text("Memory per launch")

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.click("#theme")
    assert background() == light

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def odd(page):
    for name in sys.argv[3:]:
        page.fill("#search", name)
        assert names(page) == [name], names(page)
        page.click("#list tbody tr")
        assert page.locator("#detail h3").first.text_content() == name
    expect(page.locator("#flames .slice").first).to_be_attached()
    assert page.locator("img, b, a").count() == 0


def large(page):
    expect(page.locator("#shown")).to_have_text("100 of 10,000 kernels")
    page.fill("#search", "STAGE_9999_")
    assert names(page) == ["stage_9999_of_a_long_pipeline"]
    page.click("#list tbody tr")
    expect(page.locator("#detail h3").first).to_have_text("stage_9999_of_a_long_pipeline")


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    tab, trouble = browser.new_page(offline=True), []
    address = Path(sys.argv[1]).resolve().as_uri()
    tab.on("pageerror", lambda error: trouble.append(error))
    tab.on("dialog", lambda dialog: trouble.append(dialog))
    tab.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    tab.on("request", lambda request: request.url != address and trouble.append(request.url))
    tab.goto(address)
    globals()[sys.argv[2]](tab)
    assert not trouble, trouble
