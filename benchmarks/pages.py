"""Writing the figures into the README and docs/results.md, and drawing the README's plots.

A page marks each place with `<!-- results: NAME -->` and `<!-- end -->`.
"""

import re
from pathlib import Path
from statistics import mean

import predict_digits
from benchmarks.rows import Fact, Race, Row, Trained, markdown
from jitdigits import plots
from jitdigits.plots.comparison import Point, error_against_time

# The README repeats the rows whose names start so.
HEADLINES = ("an MLP epoch", "a CNN to about 99%", "KNN", "SVM training, poly")
WHOLE_RUN, FIRST_RUN = "the whole `mlp_mnist.py` process", "compiling on the first run"


def write(root: Path, results: dict[str, list[Row]], processor: str, software: str) -> None:
    every = [row for rows in results.values() for row in rows]
    races = [row for row in every if isinstance(row, Race)]
    facts = {row.what: row.value for row in every if isinstance(row, Fact)}
    blocks = {name: markdown(rows) for name, rows in results.items()}
    blocks["machine"] = f"The tables were measured on {processor}, with {software}."
    headlines: list[Row] = [race for race in races if race.work.startswith(HEADLINES)]
    blocks["headlines"] = (
        f"These times are from {processor}. They leave out compiling, which takes "
        f"{facts[FIRST_RUN]} in the MLP's first run.\n\n{markdown(headlines, ('other peers',))}"
    )
    blocks["output"] = "".join(f"```text\n{race.output}\n```" for race in races if race.output)
    for page in (root / "README.md", root / "docs" / "results.md"):
        page.write_text(filled(page.read_text("utf-8"), blocks), "utf-8")

    points = []
    for row in every:
        if isinstance(row, Trained) and "images" not in row.name:  # not the run on a subset
            name = row.name.replace("`", "").replace("--preset ", "")
            seconds, accuracy = row.train_seconds + row.test_seconds, mean(row.accuracies)
            points.append(Point(re.findall(r"\w+", name)[0], name, seconds, accuracy))
    error_against_time(points, "test").savefig(root / "docs" / "comparison.png")
    reading = predict_digits.read(root / "docs" / "sample.jpg")
    plots.readings([("sample.jpg", reading)]).savefig(root / "docs" / "reading.png", dpi=72)


def filled(page: str, blocks: dict[str, str]) -> str:
    """GitHub needs a blank line between a marker and a table."""
    place = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return place.sub(lambda found: f"{found[1]}\n{blocks[found[2]]}\n\n{found[3]}", page)
