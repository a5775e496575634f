"""Decoding and resizing, against Pillow."""

import io
import json
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from probe import SAMPLES, complaint, needs_probe, needs_samples, output, run

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")
pytestmark = needs_probe


def picture(rows=37, columns=70, seed=0):
    """Smooth, with some noise and a hard edge."""
    random = np.random.RandomState(seed)
    coarse = Image.fromarray(random.randint(256, size=(5, 5, 3), dtype=np.uint8))
    pixels = np.array(coarse.resize((columns, rows), Image.BICUBIC)) ^ random.randint(16, size=(rows, columns, 3))
    pixels[rows // 3 : rows // 2, columns // 2 :] = 255
    return Image.fromarray(pixels.astype(np.uint8))


def encode(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def saved(content):
    Path("image").write_bytes(content)
    return "image"


def decode(content, channels=3, *resizing):
    size, pixels = output("decode", saved(content), channels, *resizing).split(b"\n", 1)
    return np.frombuffer(pixels, np.uint8).reshape(*map(int, size.split()), channels)


def expect_as_pillow(content):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    image.info.pop("transparency", None)
    assert np.array_equal(decode(content), image.convert("RGB"))
    assert np.array_equal(decode(content, 1)[..., 0], image.convert("RGB").convert("L"))


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def exif(orientation, order="<"):
    entries = struct.pack(order + "HHII", 0x100, 4, 1, 9) + struct.pack(order + "HHIHH", 0x112, 3, 1, orientation, 0)
    return {"<": b"II", ">": b"MM"}[order] + struct.pack(order + "HIH", 42, 8, 2) + entries + bytes(4)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(("mode", "subsampling"), [("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 0), ("CMYK", 0)])
def test_a_jpeg_gives_pillows_pixels(mode, subsampling, progressive):
    for rows, columns, quality in [(37, 70, 75), (1, 1, 100), (17, 3, 1)]:
        image = picture(rows, columns).convert(mode)
        if mode == "CMYK":
            image = Image.merge(mode, [*image.split()[:3], picture(rows, columns, 1).convert("L")])
        expect_as_pillow(encode(image, "JPEG", quality=quality, subsampling=subsampling, progressive=progressive))


@pytest.mark.parametrize("quality", [3, 20, 100])
def test_the_harshest_picture_is_not_taken_for_damage(quality):
    noise = np.random.RandomState(0).randint(2, size=(128, 128), dtype=np.uint8) * 255
    expect_as_pillow(encode(Image.fromarray(noise), "JPEG", quality=quality))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_a_png_gives_pillows_pixels(mode):
    image = picture().convert(mode)
    if "A" in mode:
        image.putalpha(picture(seed=1).convert("L"))
    expect_as_pillow(encode(image, "PNG", **({"transparency": 3} if mode == "P" else {})))


def test_sixteen_bits_of_grey_keep_their_high_byte_where_pillow_would_clip():
    values = np.random.RandomState(0).randint(65536, size=(5, 7), dtype=np.uint16)
    assert np.array_equal(decode(encode(Image.fromarray(values), "PNG"), 1)[..., 0], values >> 8)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_turned_upright(orientation):
    image = picture(67, 70)
    expect_as_pillow(encode(image, "JPEG", exif=b"Exif\0\0" + exif(orientation, ">")))
    plain = encode(image.convert("L"), "PNG")
    early, late = (plain[:at] + chunk(b"eXIf", exif(orientation)) + plain[at:] for at in (33, -12))
    expect_as_pillow(early)
    assert np.array_equal(decode(late), decode(early))


def test_exif_that_makes_no_sense_turns_nothing():
    plain = decode(encode(picture(), "JPEG"))
    for block in [exif(0), exif(9), exif(6)[:31], exif(6)[:3], b"II*\0\xff\xff\xff\xff", b"XX" + exif(6)[2:]]:
        assert np.array_equal(decode(encode(picture(), "JPEG", exif=b"Exif\0\0" + block)), plain)


def test_the_blemishes_of_real_photos_are_let_pass():
    jpeg, png = encode(picture(), "JPEG"), encode(picture(), "PNG")
    scan = jpeg.index(b"\xff\xda")
    for content in [
        jpeg + b"a video, or a second picture",
        jpeg[:20] + b"stray" * 20 + jpeg[20:],
        jpeg[:-2] + bytes(300) + jpeg[-2:],
        jpeg[:-2] + b"\x55" * 2000 + jpeg[-2:],
        jpeg[:-2],
        jpeg[:11] + b"\2" + jpeg[12:],  # JFIF 2
        jpeg[: scan + 12] + b"\0" + jpeg[scan + 13 :],  # a scan that claims to end at the first coefficient
    ]:
        assert np.array_equal(decode(content), decode(jpeg))
    for extra in [chunk(b"iCCP", b"broken"), chunk(b"gAMA", struct.pack(">I", 100000)), chunk(b"tRNS", b"\0")]:
        assert np.array_equal(decode(png[:33] + extra + png[33:] + b"more"), decode(png))


def test_a_file_that_cannot_be_used_says_why():
    jpeg, png = encode(picture(), "JPEG"), encode(picture(), "PNG")
    frame = jpeg.index(b"\xff\xc0")
    finest = encode(picture(), "JPEG", quality=100)
    table = finest.index(b"\xff\xdb") + 5
    progressive = encode(picture().convert("L"), "JPEG", progressive=True, quality=100)
    first_scan = progressive.index(b"\xff\xda")
    scan_end = progressive.index(b"\xff\xc4", first_scan)
    whole_scan = bytearray(progressive[first_scan:scan_end])
    whole_scan[9] = 0  # all its bits at once, so that it may be repeated
    for content, words in [
        (b"", "is empty"),
        (b"some text", "neither JPEG nor PNG"),
        (encode(picture(), "GIF"), "format is GIF"),
        (b"<!DOCTYPE html>", "format is HTML"),
        (jpeg[:-200], "JPEG is truncated"),
        (jpeg[:-200] + jpeg[-2:], "JPEG is damaged"),
        (jpeg[:-200] + bytes(5000), "JPEG is truncated"),  # as a download leaves it; zeros decode
        (progressive[:scan_end], "JPEG is truncated"),
        (finest[:table] + b"\xff" * 64 + finest[table + 64 :], "beyond black or white"),
        (progressive[:first_scan] + whole_scan * 501 + jpeg[-2:], "more than 500 scans"),
        (jpeg[: frame + 4] + b"\x0c" + jpeg[frame + 5 :], "kind of JPEG is not read"),
        (jpeg[: frame + 5] + struct.pack(">HH", 20000, 30000) + jpeg[frame + 9 :], "has 30000 x 20000 pixels"),
        (png[:-20], "PNG is truncated"),
        (png[:200] + bytes([png[200] ^ 1]) + png[201:], "PNG is damaged"),
        (png[:33] + chunk(b"eXIf", exif(6))[:-1] + b"?" + png[33:], "CRC"),
        (png[:8] + chunk(b"IHDR", struct.pack(">II", 2**31 - 1, 1) + png[24:29]) + png[33:], "has 2147483647 x 1"),
        (png[:8] + chunk(b"IHDR", struct.pack(">II", 70, 38) + png[24:29]) + png[33:], "Not enough image data"),
    ]:
        assert words in complaint("decode", saved(content), 3)


@pytest.mark.slow
def test_damage_that_goes_unnoticed_gives_the_same_pixels_without_simd():
    random = np.random.RandomState(0)
    whole = encode(picture(16, 32), "JPEG", quality=98, optimize=True)
    table, scan = whole.index(b"\xff\xdb") + 5, whole.index(b"\xff\xda") + 14
    outcomes = []
    for trial in range(40):
        content = bytearray(whole)
        content[random.randint(*[(table, table + 10), (scan, len(whole) - 2)][trial % 2])] ^= 1 << random.randint(8)
        fast, plain = (run("decode", saved(content), 3, env={**os.environ, "JSIMD_FORCENONE": on}) for on in "01")
        assert (fast.stdout, fast.stderr) == (plain.stdout, plain.stderr)
        outcomes.append(fast.stderr)
    assert outcomes.count(b"") > 5
    assert any(b"beyond black or white" in outcome for outcome in outcomes)


@pytest.mark.parametrize(("mode", "channels"), [("RGB", 3), ("L", 1)])
@pytest.mark.slow
def test_a_resized_part_equals_pillows(mode, channels):
    random = np.random.RandomState(channels)
    image = Image.fromarray(random.randint(256, size=(120, 150, 3), dtype=np.uint8)).convert(mode)
    content = encode(image, "PNG")
    cases = [(0, 0, 120, 150, *size) for size in [(1, 1), (120, 150), (120, 75), (40, 150), (224, 224)]]
    cases += [(119, 149, 1, 1, 5, 3), (3, 4, 20, 30, 20, 30), (0, 0, 2, 2, 99, 101)]
    for _ in range(25):
        top, left = random.randint(100, size=2)
        cases += [(top, left, random.randint(1, 121 - top), random.randint(1, 151 - left), *random.randint(1, 90, 2))]
    for case in cases:
        top, left, rows, columns, *size = case
        # A pass at a time, since Pillow 13 chooses their order by the sizes.
        halfway = image.crop((left, top, left + columns, top + rows)).resize((size[1], rows), Image.BILINEAR)
        expected = halfway.resize(size[::-1], Image.BILINEAR)
        assert np.array_equal(decode(content, channels, *case), np.atleast_3d(expected)), case


@needs_samples
@pytest.mark.slow
def test_sample_jpegs_give_pillows_pixels():
    paths = sorted((SAMPLES / "images").rglob("*.jpg"))
    assert len(paths) >= 32
    for path in paths:
        expect_as_pillow(path.read_bytes())


@needs_samples
def test_pngsuite_gives_its_published_pixels():
    paths = sorted((SAMPLES / "images/pngsuite").glob("*.png"))
    assert len(paths) >= 44
    for path in paths:
        expected = np.reshape(json.loads((path.parent / f"expected_rgba/{path.stem}.json").read_text()), (32, 32, 4))
        assert np.array_equal(decode(path.read_bytes()), expected[..., :3] >> 8 * path.stem.endswith("16")), path
