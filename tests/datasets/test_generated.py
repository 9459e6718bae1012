import numpy as np
import pytest

from ndsb.datasets import Preprocessing, generate, load_dataset, read_records
from ndsb.errors import UserError


def test_the_seed_decides_the_images(tmp_path):
    first, again, other = (
        [file.read_bytes() for file in sorted(generate(tmp_path / name, 10, 1, seed).glob("*/*"))]
        for name, seed in [("first", 0), ("again", 0), ("other", 1)]
    )
    assert first == again
    assert not set(first) & set(other)


def test_the_images_are_distinct_dark_on_white_and_of_many_sizes(tmp_path):
    dataset = load_dataset([generate(tmp_path, per_class=8)], Preprocessing(16), progress=False)
    assert np.bincount(dataset.labels).tolist() == [8] * 10
    assert dataset.notes == dataset.skipped == []
    assert len(np.unique(dataset.sizes, axis=0)) > 60
    for record in read_records([tmp_path], labelled=True):
        assert record.read()[0, 0] == 255 and record.read().min() < 160


@pytest.mark.parametrize("arguments", [(11, 1), (0, 1), (2, 0), (2, 1, -1)])
def test_an_impossible_request_is_refused(tmp_path, arguments):
    with pytest.raises(UserError, match="1 to 10 classes"):
        generate(tmp_path, *arguments)
