"""How long a report takes to open in each browser, until its table, charts and first locus are drawn."""

import argparse
import tempfile
from pathlib import Path

from tests.support.browsers import BROWSERS, open_browser

OPENINGS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder with a report, such as that of benchmarks.large_results")
    out = parser.parse_args().out.resolve()
    for browser in BROWSERS:
        with tempfile.TemporaryDirectory() as downloads, open_browser(browser, Path(downloads)) as page:
            seconds = []
            for _ in range(OPENINGS):
                page.show(out)
                seconds.append(float(page.value("document.body.dataset.ready")) / 1000)
            print(f"{browser}: {', '.join(f'{each:.2f}' for each in seconds)} s.", *page.texts("#listed"), flush=True)


if __name__ == "__main__":
    main()
