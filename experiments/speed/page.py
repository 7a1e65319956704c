"""The size of a report, and how long it takes to open and to filter.

    python experiments/speed/page.py run/report.html

It needs Playwright, and Chromium on the PATH.
"""

import shutil
import statistics
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from causal_jax.cli import runtime

OFFLINE = "--disable-quic --no-first-run --disable-background-networking --disable-component-update"
VIEWS = ("result=right", "result=wrong", "sort=unsure", "split=test", "mark=1", "sort=high:trait:0")
UNTIL_DRAWN = """view => new Promise((done) => {
  const start = performance.now();
  const stop = () => done(performance.now() - start);
  const drawn = () => requestAnimationFrame(() => setTimeout(stop));
  addEventListener("hashchange", drawn, { once: true });
  location.hash = view;
})"""


def main(report: Path, rounds: int = 5) -> None:
    opening, filtering = [], []
    with sync_playwright() as playwright:
        flags = [*OFFLINE.split(), "--disable-sync", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for _ in range(rounds):
            page, start = browser.new_page(offline=True), time.perf_counter()
            page.goto(report.absolute().as_uri())
            page.wait_for_selector("#grid li")
            opening.append(time.perf_counter() - start)
            filtering += [page.evaluate(UNTIL_DRAWN, view) for view in VIEWS]
            page.close()
    print(f"{report.stat().st_size / 1e6:.1f} MB, open in {statistics.median(opening):.1f} s")
    print(f"A filter: {statistics.median(filtering):.0f} ms, and {max(filtering):.0f} at most")


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
