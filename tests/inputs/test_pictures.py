"""Files of several pages, and PDFs as other programs leave them."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import predict_digits
from helpers import ROOT
from jitdigits.errors import InputError
from jitdigits.inputs import pictures


@pytest.fixture
def sheet():
    return Image.open(ROOT / "docs" / "sample.jpg").convert("L")


@pytest.mark.parametrize("bad", [1, 2, 3])
def test_a_page_over_the_limit_spares_the_others(cli, sheet, monkeypatch, bad):
    monkeypatch.setattr(pictures, "MAX_PIXELS", sheet.width * sheet.height)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pictures.MAX_PIXELS)
    large = sheet.resize((2 * sheet.width, 2 * sheet.height))
    first, *rest = (large if n == bad else sheet for n in (1, 2, 3))
    first.save("scan.tif", save_all=True, append_images=rest)
    status, out, err = cli(predict_digits, "scan.tif", "--json", "r.json")
    assert status == 1 and f"scan.tif#page={bad}: over the limit" in err
    assert out.count("-72.10") == 2
    entries = json.loads(Path("r.json").read_text())["files"]
    assert [(e["page"], "error" in e) for e in entries] == [(n, n == bad) for n in (1, 2, 3)]


def test_a_page_that_cannot_be_decoded_spares_the_next(sheet):
    sheet.save("scan.tif", save_all=True, append_images=[sheet.convert("1"), sheet.rotate(180)])
    content, raw = Path("scan.tif").read_bytes(), struct.pack("<HHIH", 259, 3, 1, 1)
    second = content.index(raw, content.index(raw) + 1) + 8  # the second page's compression
    Path("scan.tif").write_bytes(content[:second] + b"\x63" + content[second + 1 :])
    with pytest.raises(InputError, match="page=2: not a readable"):
        pictures.page(Path("scan.tif"), 2)
    assert_array_equal(pictures.page(Path("scan.tif"), 3).picture, sheet.rotate(180))


def test_a_pdf_page_with_too_much_on_it_spares_the_next(cli, sheet, monkeypatch):
    def read_page(page, model):
        if page.size[0] == page.size[1]:
            raise InputError("too many symbols")
        return real(page, model)

    real = predict_digits.read_page
    monkeypatch.setattr("jitdigits.prediction.answers.read_page", read_page)
    sheet.resize((99, 99)).save("scan.pdf", save_all=True, append_images=[sheet], resolution=200)
    status, out, err = cli(predict_digits, "scan.pdf")
    assert status == 1 and "page=1: too many" in err and "page=2\t-72.10" in out


def test_bytes_before_a_pdfs_header(sheet):
    sheet.save("clean.pdf")
    Path("mail.pdf").write_bytes(
        b"\xef\xbb\xbf\r\nHTTP/1.1 200\r\n" + Path("clean.pdf").read_bytes()
    )
    assert_array_equal(*(pictures.page(Path(name)).picture for name in ("clean.pdf", "mail.pdf")))


def test_ink_in_a_pdfs_form_field_is_drawn():
    ink = "0 g 0 0 36 36 re f"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /AcroForm << /Fields [4 0 R] >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 72 72] /Annots [4 0 R] >>",
        "<< /Type /Annot /Subtype /Widget /FT /Sig /T (a) /F 4 /Rect [0 0 36 36] /P 3 0 R "
        "/AP << /N 5 0 R >> >>",
        f"<< /Subtype /Form /BBox [0 0 36 36] /Length {len(ink)} >>\nstream\n{ink}\nendstream",
    ]
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    Path("form.pdf").write_bytes(f"%PDF-1.7\n{body}trailer << /Root 1 0 R >>\n%%EOF".encode())
    grey = np.asarray(pictures.page(Path("form.pdf")).picture.convert("L"))
    assert np.mean(grey < 100) == pytest.approx(0.25, abs=0.01)
