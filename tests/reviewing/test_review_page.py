import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from reviews import cruise, kind_of, made_up_features, running

from ndsb.datasets import read_labels
from ndsb.reviewing.job import Job

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.skipif(not CHROMIUM, reason="needs a browser: no chromium is on the PATH")
def test_each_job_can_be_done_in_a_browser(tmp_path, tmp_path_factory):
    data, labels, faults = cruise(tmp_path_factory.getbasetemp()), tmp_path / "labels.csv", []
    made_up_features(Job([data], labels))
    expect.set_options(timeout=30_000)
    with running(data, labels) as (address, process), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"]).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith((address, "data:")) or faults.append(sent.url))

        def shown():
            page.wait_for_selector("body[aria-busy=false]")
            return page.eval_on_selector_all(".tile img", "all => all.map(image => image.alt)")

        def press(*keys):
            for key in keys:
                page.keyboard.press(key)
                shown()

        def name(text):
            page.keyboard.type(text)
            press("Enter")

        def given(source):
            return {id_: label.name for id_, label in read_labels(labels).items() if label.source == source}

        # A pile, without its first two images.
        page.goto(address)
        pile = shown()
        press(" ", "Shift+ArrowRight", "Delete")
        name("first")
        assert given("pile") == dict.fromkeys(pile[2:], "first")
        press("Control+z")
        assert (given("pile"), shown()) == ({}, pile[2:])
        press("Control+z", "Escape")
        assert shown() == pile
        press("/")
        assert set(part := shown()) < set(pile)
        name("first")
        assert set(shown()) == set(pile) - set(part)

        # Neither a double click nor a name inside another gives a label that was not meant.
        before = read_labels(labels)
        press(" ")
        name("irs")
        assert list(given("picked").values()) == ["irs"]
        press("Control+z", "Escape")
        rest = shown()
        page.dispatch_event("#skip", "click", {"detail": 2})
        assert (shown(), read_labels(labels)) == (rest, before)

        # By mouse: more like one image, two of which start a class whose name is not markup.
        page.click("#skip")
        example = shown()[0]
        page.click("#tile0")
        page.click("#like")
        alike = shown()[:3]
        assert set(map(kind_of, alike)) == {kind_of(example)}
        page.click("#tile0")
        page.click("#tile2", modifiers=["Shift"])
        page.fill("#name", MARKUP)
        page.click("#options li")
        shown()
        assert given("picked") == dict.fromkeys(alike, MARKUP)

        # Its suggestions, after a reload.
        press("3")
        page.click(f"#classes button[title='{MARKUP}']")
        shown()
        page.reload()
        _, *rest = shown()
        expect(page.locator("h1 em")).to_have_text(MARKUP)
        page.dblclick("#tile0")
        expect(page.locator("#closer img")).not_to_have_js_property("naturalWidth", 0)
        press(" ", "Escape", *"++++++", "Enter")
        assert given("checked") == {}  # Some lie below the edge.
        press(*"------", "Enter")
        assert rest and given("checked") == dict.fromkeys(rest, MARKUP)

        # A slip is found and mended.
        press("1")
        page.click("#classes button[title='first']")
        slip = shown()[0]
        press(" ")
        name("img")
        press("4")
        assert shown() == [slip]
        press(" ")
        page.click("#chips button")
        shown()
        assert given("mended") == {slip: "first"}

        press("5")
        name("fi")
        press("Delete")
        assert sorted(given("spot_check").values()) == ["first", "unclassified"]

        page.click("#classes button[title='first']")
        page.click("#rename")
        name(MARKUP)
        assert {label.name for label in read_labels(labels).values()} == {MARKUP, "unclassified"}

        process.kill()
        expect(page.locator("#trouble")).to_contain_text("does not answer")
    assert faults == []
