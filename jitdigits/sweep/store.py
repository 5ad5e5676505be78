"""A sweep's folder. Each finished run has a subfolder of runs/, which result.json completes."""

import hashlib
import json
from pathlib import Path

from jitdigits.classifier import Classifier
from jitdigits.datasets import Dataset
from jitdigits.errors import InputError, notify
from jitdigits.provenance import data_hash
from jitdigits.storage import losslog
from jitdigits.support.files import Json, replacing, write_json
from jitdigits.sweep.code import loaded_code
from jitdigits.sweep.runs import Result, Run, correct_images

FORMAT = 1


class Store:
    def __init__(self, folder: Path, data: Dataset, classes: dict[str, type[Classifier]]) -> None:
        self.folder, self.data = folder / "runs", data_hash(data)
        self.results: dict[str, Result] = {}
        for path in sorted(self.folder.glob("*/result.json")):
            try:
                result = json.loads(path.read_bytes())
                is_newer = result["format"] > FORMAT
                if not is_newer and result["data"] == self.data and result["method"] in classes:
                    _check(result)
                    cls = classes[result["method"]]
                    if result["code"] == loaded_code(cls.__module__):  # or it is run again
                        run = Run(cls, result["settings"], result["stops"], result["limits"])
                        self.results[self.key(run)] = result
            except (ValueError, KeyError, TypeError):
                notify(f"{path} is damaged, so it is not used")
                continue
            if is_newer:
                raise InputError(
                    f"{path} is from a newer release; upgrade, or choose another --out"
                )

    def _identity(self, run: Run) -> Json:
        code = loaded_code(run.cls.__module__)
        origin = {"method": run.cls.method, "data": self.data, "code": code}
        return origin | dict(list(run._asdict().items())[1:])

    def key(self, run: Run) -> str:
        identity = json.dumps(self._identity(run), sort_keys=True).encode()
        return f"{run.cls.method}-{hashlib.sha256(identity).hexdigest()[:16]}"

    def __getitem__(self, run: Run) -> Result:
        return self.results[self.key(run)]

    def missing(self, runs: list[Run]) -> list[Run]:
        """Each run that has no result, or that crashed, once."""
        wanted = {self.key(run): run for run in runs}
        done = [k for k in wanted if k in self.results and self.results[k]["status"] != "crashed"]
        return [run for key, run in wanted.items() if key not in done]

    def add(self, run: Run, result: Result) -> None:
        self.results[self.key(run)] = result
        folder = self.folder / self.key(run)
        folder.mkdir(exist_ok=True)
        if result["epochs"]:
            with replacing(folder / losslog.USUAL_LOG) as file:
                file.write(losslog.lines(result["epochs"]))
        lines = [f"{run.cls.method} {json.dumps(run.settings)}", *result["messages"]]
        lines += [f"Test Accuracy: {score['accuracy']:.2%}" for score in result["scores"]]
        lines += [result["error"] or result["status"], ""]
        with replacing(folder / "run.log") as file:
            file.write("\n".join(lines).encode(errors="backslashreplace"))
        write_json(folder / "result.json", {"format": FORMAT, **self._identity(run), **result})


def _check(result: Json) -> None:
    """Raises if something that the table reads is missing."""
    _ = result["code"], result["error"], result["threads"], result["messages"]
    if result["status"] == "done" and len(result["scores"]) != len(result["stops"]) + 1:
        raise ValueError
    for score in result["scores"]:
        _ = score["accuracy"] + score["train_seconds"] + score["test_seconds"]
        correct_images(score, "test")
