"""Writes reports, and opens them in a browser."""

import json
import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from tests.commands import loe

HOSTILE = "<script>document.title='$x^$'</script>"


def make_report(estimator, book, folder, *flags):
    estimator.save(folder / "m.loe")
    book.to_csv(folder / "d.csv", index=False)
    loe("report", folder / "m.loe", folder / "d.csv", "--out", folder / "r.html", *flags)
    return json.loads((folder / "r.json").read_text())


@contextmanager
def opened(path, images):
    """Open a report offline, and check that it shows its images, and has no script or overflow."""
    chromium = os.environ.get("LOE_CHROMIUM") or shutil.which("chromium")
    if chromium is None:
        pytest.skip("Chromium is not installed; name one in LOE_CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, requested = browser.new_context(offline=True).new_page(), []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(path.as_uri())
        widths = page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)")
        assert len(widths) == images
        assert all(widths)
        assert [url for url in requested if not url.startswith("data:")] == [page.url]
        assert page.locator("script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
        yield page
