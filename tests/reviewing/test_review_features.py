import shutil
import time

import numpy as np
from reviews import cruise, made_up_features
from tiny_run import tiny_run

from ndsb.datasets import load_dataset, select_images
from ndsb.reviewing import session
from ndsb.reviewing.catalogue import make_catalogue
from ndsb.reviewing.features import add_features, read_entries
from ndsb.reviewing.job import Job
from ndsb.reviewing.space import Space


def test_features_are_computed_once_for_each_image_whatever_stops_or_changes(tmp_path, tmp_path_factory):
    tiny = tiny_run(tmp_path_factory.getbasetemp())
    data = shutil.copytree(cruise(tmp_path_factory.getbasetemp()), tmp_path / "data")
    (data / "st1" / "broken.png").write_bytes(b"no picture")
    job = Job([data], tmp_path / "labels.csv", tiny.run)
    path, model = job.features_file, job.load_model()

    def update(load=lambda: model):
        catalogue = make_catalogue(job.inputs, job.labels, print)
        add_features(path, catalogue, load)
        return catalogue

    catalogue, whole = update(), path.read_bytes()
    update(load=None)
    assert path.read_bytes() == whole

    path.write_bytes(whole[: len(whole) // 8 + 1])
    space = Space(path, catalogue.keys)
    assert 0 < len(space.read_on()) == space.is_ready.sum() < 5
    shutil.copy(data / catalogue.ids[0], data / "st2" / "new.png")
    update()
    assert len(read_entries(path, 0)) == len(catalogue) + 1
    space.read_on()
    assert [catalogue.ids[row] for row in np.flatnonzero(~space.is_ready)] == ["st1/broken.png"]
    assert space.is_unreadable.sum() == 1

    dataset = load_dataset(select_images([data], labelled=False), tiny.model.preprocessing, False)
    rows = [catalogue.ids.index(id_) for id_ in dataset.ids if id_ in catalogue.ids]
    places = np.flatnonzero(np.isin(dataset.ids, catalogue.ids))
    answers = model.answer({tiny.model.preprocessing: dataset.batch(places)})
    np.testing.assert_allclose(space.facts["probability"][rows], answers.probabilities.max(axis=1), atol=1e-4)
    np.testing.assert_allclose(space.facts["novelty"][rows], answers.novelty, rtol=1e-3)


def test_a_large_input_opens_from_its_last_list_and_then_follows_its_changes(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(session, "MANY_IMAGES", 10)
    data = shutil.copytree(cruise(tmp_path_factory.getbasetemp()), tmp_path / "data")
    job = Job([data], tmp_path / "labels.csv")
    made_up_features(job).save(job.catalogue_file)
    shutil.rmtree(data / "st1")
    with session.opening_session(job) as opened:
        assert opened.state()["state"]["images"] == 36
        opened.act(session.Action(do="label", images={"st2/copepod_0001.png": None}, name="copepod"))
        deadline = time.monotonic() + 120
        while (state := opened.state()["state"])["images"] == 36 and time.monotonic() < deadline:
            time.sleep(0.1)
        assert (state["images"], state["ready"], state["classes"]) == (18, 18, [["copepod", 1]])
