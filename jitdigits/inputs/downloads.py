"""Fetching a named data set: `python -m jitdigits.inputs.downloads fashion`."""

import sys
from pathlib import Path
from typing import Any

from jitdigits.errors import InputError, describe, one_line_errors
from jitdigits.inputs.named_sets import FILES, folder, missing
from jitdigits.support.files import replacing, scratch_folder
from jitdigits.support.flags import Parser

RETRIES = 2  # of each mirror, a second or two apart
PASSING = 408, 429  # statuses below 500 that may be gone at the next try
MIRRORS = {
    "mnist": [
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
    ],
    "fashion": [
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "https://fashion-mnist.s3.eu-central-1.amazonaws.com/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ],
    "kmnist": [
        "https://codh.rois.ac.jp/kmnist/dataset/kmnist/",
        "http://codh.rois.ac.jp/kmnist/dataset/kmnist/",
    ],
}
# Of the published archives, in the order of FILES.
SHA256 = {
    "mnist": (
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
    "fashion": (
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
    "kmnist": (
        "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
        "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
        "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5",
        "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c",
    ),
}


def fetch(name: str) -> Path:
    """Download the files of a set that are missing, and return its folder. Others are left."""
    target = folder(name)
    for file, checksum in zip(FILES, SHA256[name], strict=True):
        if file in missing(target):
            _download(MIRRORS[name], checksum, target / file)
    return target


class _Refused(Exception):
    """Pooch would try again after any of the library's own errors."""


def _refuse_for_good(response: Any, **_: object) -> None:
    if 400 <= response.status_code < 500 and response.status_code not in PASSING:
        raise _Refused(f"HTTP {response.status_code} {response.reason}")


def _download(mirrors: list[str], checksum: str, path: Path) -> None:
    import pooch  # slow to import, and most runs need no download
    from requests import HTTPError, RequestException

    pooch.get_logger().setLevel("ERROR")
    print(f"Downloading {path.name} into {path.parent}...", file=sys.stderr)
    faults, registry = [], {path.name: f"sha256:{checksum}"}
    for mirror in mirrors:
        get = pooch.HTTPDownloader(sys.stderr.isatty(), hooks={"response": _refuse_for_good})
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with scratch_folder() as scratch:
                store = pooch.Pooch(scratch, mirror, registry, retry_if_failed=RETRIES)
                fetched = Path(store.fetch(path.name, downloader=get))
                with replacing(path) as file:  # pooch's own file is readable by its owner alone
                    file.write(fetched.read_bytes())
            return
        except (_Refused, HTTPError) as error:
            faults.append(f"{mirror}: {str(error).partition(' for url')[0]}")
        except RequestException as error:
            faults.append(f"{mirror}: {type(error).__name__}, so check the network")
        except ValueError:
            faults.append(f"{mirror}: wrong checksum")
        except OSError as error:  # of the disk, so no other mirror would help
            if path.exists():  # another run was quicker, and Windows replaces no file in use
                return
            raise InputError(f"{describe(error)} (see JITDIGITS_DATA)") from None
    raise InputError(
        f"could not download {path.name} ({'; '.join(faults)}); put the file in {path.parent}"
    )


if __name__ == "__main__":
    parser = Parser("Fetch what is missing of a data set.", usage="NAME")
    parser.add_argument("name", choices=MIRRORS)
    with one_line_errors():
        print(f"The data is in {fetch(parser.parse_args().name)}")
