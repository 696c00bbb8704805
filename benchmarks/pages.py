"""Times each of the dashboard's pages in Chromium, from a new tab until its charts are drawn.

python -m benchmarks.pages DATA_DIR
"""

import json
import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.web.site import Site
from tests.web.test_browser import PAGES

DRAWN = "document.querySelector('.lead') && !document.querySelector('[aria-busy=true], .chart:empty')"


def main(data: Path) -> None:
    with Site(data) as site, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in PAGES:
            with browser.new_context() as context:
                page, started = context.new_page(), time.perf_counter()
                page.goto(f"http://{site.http}/#{name}")
                while not page.evaluate(DRAWN):
                    time.sleep(0.01)
                seconds = round(time.perf_counter() - started, 2)
                problems = page.locator(".problem").all_inner_texts()
                print(json.dumps({"page": name, "seconds": seconds, "problems": problems}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
