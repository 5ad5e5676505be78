"""Writing the figures into the README and docs/results.md, and drawing the README's plots.

A page marks each place with `<!-- results: NAME -->` and `<!-- end -->`.
"""

import re
import statistics
from pathlib import Path

import predict_digits
from benchmarks.rows import Fact, Race, Row, Trained, markdown, time
from jitdigits import plots

# The README repeats the rows whose names start so.
HEADLINES = (
    "an MLP epoch, per sample",
    "an MLP epoch on one thread",
    "an MLP epoch, `--batch 64`",
    "a CNN to about 99%",
    "KNN",
    "SVM training, poly",
)
WHOLE_RUN, FIRST_RUN = "the whole `mlp_mnist.py` process", "compiling on the first run"


def write(root: Path, results: dict[str, list[Row]], processor: str, software: str) -> None:
    every = [row for rows in results.values() for row in rows]
    races = [row for row in every if isinstance(row, Race)]
    facts = {row.what: row.value for row in every if isinstance(row, Fact)}
    whole = next(race for race in races if race.work.startswith(WHOLE_RUN)).cells()["jitdigits"]
    main_job = next(row for row in every if isinstance(row, Trained) and row.name == "mlp")

    blocks = {name: markdown(rows) for name, rows in results.items()}
    blocks["machine"] = f"The tables were measured on {processor}, with {software}."
    headlines: list[Row] = [race for race in races if race.work.startswith(HEADLINES)]
    blocks["headlines"] = (
        f"On {processor}, the ten epochs take {time(main_job.train_seconds)}.\n"
        f"The whole run takes {whole}, with starting Python, reading MNIST and testing. Neither "
        f"time covers\ninstalling, or the {facts[FIRST_RUN]} that the first run spends "
        "compiling.\n\n" + markdown(headlines, without=("other peers",))
    )
    for page in (root / "README.md", root / "docs" / "results.md"):
        page.write_text(filled(page.read_text("utf-8"), blocks), "utf-8")

    points = [
        (
            re.findall(r"\w+", row.name)[0],
            row.name.replace("`", "").replace("--preset ", ""),
            row.train_seconds + row.test_seconds,
            statistics.mean(row.accuracies),
        )
        for row in every
        if isinstance(row, Trained) and "images" not in row.name  # not the run on a subset
    ]
    plots.error_against_time(points, "test").savefig(root / "docs" / "comparison.png")
    reading = predict_digits.read(root / "docs" / "sample.jpg")
    plots.readings([("sample.jpg", reading)]).savefig(root / "docs" / "reading.png", dpi=72)


def filled(page: str, blocks: dict[str, str]) -> str:
    place = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return place.sub(lambda found: f"{found[1]}{blocks[found[2]]}\n{found[3]}", page)
