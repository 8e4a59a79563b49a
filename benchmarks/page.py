"""Time a page of `view` in headless Chromium, without a GPU: python benchmarks/page.py map.html."""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

# Each takes a step of the map, and gives the milliseconds until two frames later; a pan steps on every frame.
TIMED = """async ([step, count]) => {
    const frame = () => new Promise(requestAnimationFrame), spans = [];
    for (let number = 0; number < count; number++) {
        const started = performance.now();
        if (step === "pan") map.panBy([12, 4], { animate: false });
        if (step === "zoom") map.setZoom(map.getZoom() + 1, { animate: false });
        if (step === "slide") { byId("floor").value = number / 20; showRoads(); }
        await frame();
        if (step !== "pan") await frame();
        spans.push(performance.now() - started);
    }
    return spans;
}"""


def main(page_file: Path) -> None:
    """Print the figures that docs/performance.md holds."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(page_file.resolve().as_uri())
        page.screenshot()
        print(f"{page.evaluate('roads.count'):,} edges open in {time.perf_counter() - started:.2f} s")
        for step, count in (("slide", 5), ("zoom", 3), ("pan", 120)):
            spans_ms = page.evaluate(TIMED, [step, count])
            print(f"{step}: a median of {np.median(spans_ms):.0f} ms, and at most {max(spans_ms):.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    main(parser.parse_args().page)
