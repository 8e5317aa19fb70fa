"""An engine gets the pixels that Pillow or torchvision gives, byte for byte. The graph here returns its input."""

import io
import json

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps

from harness import TenonError, tenon

SIZE = (53, 37)


def picture(width, height):
    """Noise on a ramp, which shows both a wrong weight and a wrong turn."""
    noise = np.random.default_rng(0).integers(0, 128, (height, width, 3))
    return Image.fromarray(np.uint8(noise + np.linspace(0, 127, width)[:, None]))


def build(folder, **processor):
    signature = f"(float[n, 3, {SIZE[1]}, {SIZE[0]}] x) => (float[n, 3, {SIZE[1]}, {SIZE[0]}] y)"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> g {signature} {{ y = Identity(x) }}')
    onnx.save(model, folder / "model.onnx")
    (folder / "config.json").write_text('{"model_type": "vit"}')
    processor |= {"do_rescale": False, "do_normalize": False}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    tenon("visual-build", "--onnxDir", folder, "--engineDir", folder / "engine", "--device=cpu")
    return folder / "engine"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return build(tmp_path_factory.mktemp("bilinear"))


def pixels(engine, *arguments, like="pillow"):
    tenon("embed", "--engineDir", engine, "--device=cpu", f"--resizeLike={like}", "-o", engine / "out.npy", *arguments)
    return np.load(engine / "out.npy").reshape(-1, 3, SIZE[1], SIZE[0]).transpose(0, 2, 3, 1)


def expected(path, resample=Image.Resampling.BILINEAR):
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB")
    # Across and then down, as torchvision goes. Left to itself, Pillow 13 takes some images the other way round.
    return np.asarray(upright.resize((SIZE[0], upright.height), resample).resize(SIZE, resample))


def expected_of_torchvision(path, resample):
    functional = pytest.importorskip("torchvision.transforms.v2.functional")
    with Image.open(path) as image:
        return functional.resize(functional.pil_to_tensor(image), SIZE[::-1], resample).permute(1, 2, 0).numpy()


@pytest.mark.parametrize(("like", "reference"), [("pillow", expected), ("torchvision", expected_of_torchvision)])
@pytest.mark.parametrize("resample", [1, 2, 3])
def test_every_filter_resizes_as_the_library_does(resample, like, reference, tmp_path):
    sizes = [(1, 1), (5, 3), SIZE, (53, 100), (106, 37), (640, 481), (17, 900), (2000, 9)]
    paths = [tmp_path / f"{width}x{height}.png" for width, height in sizes]
    for size, path in zip(sizes, paths, strict=True):
        picture(*size).save(path)
    for path, actual in zip(paths, pixels(build(tmp_path, resample=resample), *paths, like=like), strict=True):
        np.testing.assert_array_equal(actual, reference(path, resample), err_msg=path.name)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True, "subsampling": 1}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        ("PNG", "1", {}),
        ("PNG", "LA", {}),
        ("PNG", "P", {"transparency": 3}),
        ("PNG", "RGBA", {}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("WEBP", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (71, 45))]}),
    ],
)
def test_a_file_is_decoded_by_its_content(kind, mode, options, engine, tmp_path):
    image = picture(71, 45).convert(mode)
    if mode in ("LA", "RGBA", "CMYK"):
        image = Image.merge(mode, [*image.split()[:-1], picture(71, 45).rotate(180).getchannel(0)])
    path = tmp_path / "café au lait.GIF"
    image.save(path, kind, **options)
    np.testing.assert_array_equal(pixels(engine, path)[0], expected(path))


def test_sixteen_bit_grey_is_scaled_and_not_clipped(engine, tmp_path):
    grey = np.asarray(picture(*SIZE))[..., 0]
    Image.fromarray(np.uint16(grey) * 257).save(tmp_path / "deep.png")
    np.testing.assert_array_equal(pixels(engine, tmp_path / "deep.png")[0], np.dstack([grey] * 3))


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
def test_every_orientation_is_turned_upright(extension, engine, tmp_path):
    paths = [tmp_path / f"{orientation}.{extension}" for orientation in range(10)]
    for orientation, path in enumerate(paths):
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture(71, 45).save(path, exif=exif)
    paths.append(tmp_path / f"xmp.{extension}")
    picture(71, 45).save(paths[-1], xmp=b'<rdf:Description tiff:Orientation="6"/>')
    np.testing.assert_array_equal(pixels(engine, *paths), [expected(path) for path in paths])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_file_that_is_cut_short_is_named(kind, kept, engine, tmp_path):
    picture(71, 45).save(stream := io.BytesIO(), kind)
    (tmp_path / "cut").write_bytes(stream.getvalue()[: int(kept * stream.tell())])
    with pytest.raises(TenonError, match=r"image '.*cut'"):
        pixels(engine, tmp_path / "cut")


def test_an_image_past_the_pixel_limit_is_refused(engine, tmp_path):
    picture(20, 10).save(tmp_path / "large.png")
    assert len(pixels(engine, "--maxPixels=200", tmp_path / "large.png")) == 1
    with pytest.raises(TenonError, match=r"large\.png.*20x10.*199"):
        pixels(engine, "--maxPixels=199", tmp_path / "large.png")
