"""Fixtures that the tests of the review share."""

import pytest
from reviews import cruise, reviewing


@pytest.fixture
def data(tmp_path_factory):
    return cruise(tmp_path_factory.getbasetemp())


@pytest.fixture
def review(data, tmp_path):
    with reviewing(data, tmp_path / "labels.csv") as review:
        yield review
