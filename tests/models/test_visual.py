"""Image files through `visual-build` and `embed` give what transformers' own processor and model give."""

import shutil

import numpy as np
import pytest

import tenon_cli
from accuracy import compare
from visual_cases import EDGE_LLM, EXPORTS, PRETRAINED, ensure

# The build flags, and the cosine that every token must reach.
PRECISIONS = {"fp32": ((), 0.9999), "fp16": (("--fp16",), 0.999), "as_exported": ((), 0.999)}
# The relative error that rounding alone can put between two runs of one image.
ROUNDING = {"fp32": 2e-3, "fp16": 1e-2, "as_exported": 1e-2}


def builds(cases, precisions):
    return [pytest.param(case, precision, id=f"{case.name}-{precision}") for case in cases for precision in precisions]


SEEDED = builds(EXPORTS, ["fp32", "fp16"]) + builds(EDGE_LLM, ["as_exported"])


@pytest.fixture
def embed(case, precision, device, tmp_path):
    """Builds the case's engine, and gives a function from image files to each one's results."""
    ensure(case)
    engine = tenon_cli.visual_build(
        case.folder, tmp_path / "engine", case.limits, *PRECISIONS[precision][0], "--device", device
    )

    def results(paths):
        result = tenon_cli.embed(engine, paths, "--device", device)
        assert [image["path"] for image in result.images] == list(map(str, paths))
        ends = np.cumsum([image["tokens"] for image in result.images])
        assert len(result.tokens) == ends[-1]
        images = [
            {"grid": image["grid"], "embedding": tokens}
            for image, tokens in zip(result.images, np.split(result.tokens, ends[:-1]), strict=True)
        ]
        for name, rows in result.further.items():
            # A further output has a row for each token, or for each image.
            parts = np.split(rows, ends[:-1] if len(rows) == ends[-1] else len(paths))
            for image, part in zip(images, parts, strict=True):
                image[name] = part.reshape(-1, part.shape[-1])
        return images

    yield results
    # pytest keeps the folders of its last runs, and an engine holds all the weights.
    shutil.rmtree(engine)


def assert_matches_transformers(images, case, precision):
    cosine = PRECISIONS[precision][1]
    with np.load(case.folder / "expected.npz") as expected:
        first, *further = expected["outputs"]
        for path, image in zip(case.image_paths, images, strict=True):
            assert image["grid"] == expected[f"{path.stem}/grid"].tolist(), path.name
            assert set(image) == {"grid", "embedding", *further}
            for key, name in [("embedding", first), *zip(further, further, strict=True)]:
                agreement = compare([image[key].astype(np.float32)], [expected[f"{path.stem}/{name}"]])
                assert agreement.worst_token_cosine >= cosine and agreement.reaches(cosine), (
                    f"{path.name}, {name}: {agreement}"
                )


def assert_same(images, others, precision):
    for image, other in zip(images, others, strict=True):
        assert image["grid"] == other["grid"] and image.keys() == other.keys()
        actual, expected = ([each[name] for name in image if name != "grid"] for each in (image, other))
        assert compare(actual, expected).relative_error < ROUNDING[precision]


@pytest.mark.parametrize(("case", "precision"), SEEDED)
def test_every_token_matches_transformers_alone_in_a_batch_and_in_a_split_request(case, precision, embed):
    paths = case.image_paths
    together = embed(paths)
    assert_matches_transformers(together, case, precision)
    assert_same(embed(paths[:1]), together[:1], precision)

    # More tokens than one run takes, with each image in other places and beside other neighbours.
    order = [index % len(paths) for index in (2, 1, 1, 0, 2)]
    order *= case.limits.most // sum(len(together[index]["embedding"]) for index in order) + 2
    assert_same(embed([paths[index] for index in order]), [together[index] for index in order], precision)


@pytest.mark.parametrize(("case", "precision"), builds(PRETRAINED, ["fp32", "fp16"]))
def test_every_token_of_a_pretrained_model_matches_transformers(case, precision, embed):
    assert_matches_transformers(embed(case.image_paths), case, precision)
