import shutil

import pytest
from reviews import KINDS, kind_of, pretrained, reviewing

from ndsb.datasets import generate, list_images, read_labels, select_images
from ndsb.reviewing import suggestions


def test_piles_are_of_one_kind_and_what_they_teach_reaches_train_and_predict(review, data):
    while (pile := review.screen("piles")).ids and len(pile.ids) > 3:
        (kind,) = set(map(kind_of, pile.ids))
        review.label(pile.ids, kind, source="pile")
    labels = read_labels(review.labels)
    assert {(label.name, label.source, label.by_person) for label in labels.values()} == {
        (kind, "pile", True) for kind in KINDS
    }
    assert set(labels) <= {record.id for record in list_images([data], labelled=False)}
    learnt = select_images([data], labels=review.labels).records
    assert {record.id: record.label for record in learnt} == {id_: kind_of(id_) for id_ in labels}


def test_a_mixed_pile_splits_into_its_kinds(review):
    first = review.screen("split", like=review.of_kind("copepod") + review.of_kind("arrow_worm")[:5])
    assert set(first.ids) == set(review.of_kind("copepod"))
    assert {image["id"] for image in first.parts[0]["images"]} == set(review.of_kind("arrow_worm")[:5])


def test_a_skipped_pile_stays_away_until_it_is_asked_for(review):
    everything = [id_ for kind in KINDS for id_ in review.of_kind(kind)]
    assert review.screen("piles", skip=everything).ids == []
    assert review.screen("piles", again=True).ids


def test_more_like_an_image_begins_with_its_kind(review):
    assert set(review.screen("more", like=review.of_kind("copepod")[:1]).ids[:12]) == set(review.of_kind("copepod"))


@pytest.mark.parametrize("scored_at_once", [5, 1000])
def test_suggestions_follow_each_decision_and_are_never_written(review, monkeypatch, scored_at_once):
    monkeypatch.setattr(suggestions, "SCORED_AT_ONCE", scored_at_once)
    for kind in KINDS:
        review.label(review.of_kind(kind)[:3], kind)
    while review.session.work_on():
        pass
    stray, *rest = review.of_kind("copepod")[3:]
    assert set(review.screen("check", name="copepod").ids) == {stray, *rest}
    assert len(read_labels(review.labels)) == 9
    review.label(rest[:2], "copepod", strays=[stray], proposed="copepod")
    assert set(review.screen("check", name="copepod").ids) == set(rest[2:])
    review.act("undo")
    while review.session.work_on():
        pass
    assert set(review.screen("check", name="copepod").ids) == {stray, *rest}


def test_the_models_novel_and_doubtful_predictions_come_first(review):
    screen = review.screen("check", by="model", name=pretrained().classes[2])
    assert [(image["id"][-8:], image["flag"]) for image in screen.images[:2]] == [
        ("0002.png", "novel"),
        ("0001.png", "doubtful"),
    ]
    assert set(screen.ids) == set(review.of_kind("copepod"))


def test_a_training_set_is_mended_and_train_keeps_the_rest_of_it(tmp_path):
    data = generate(tmp_path / "classes", len(KINDS), 8)
    for path in list(data.glob("*/*")):
        path.rename(path.with_name(f"{path.parent.name}_{path.name}"))
    for place, kind in enumerate(KINDS):
        (data / kind).rename(data / "ABC"[place])
    (data / "C/copepod_0003.png").rename(data / "A/copepod_0003.png")
    shutil.copy(data / "B/arrow_worm_0000.png", data / "C")
    with reviewing(data, data / "fixes.csv") as review:
        assert review.state()["labelled"] == 0
        review.act("take_folders")
        conflict = review.screen("mend")
        assert (conflict.kind, set(conflict.ids)) == ("conflict", {f"{name}/arrow_worm_0000.png" for name in "BC"})
        review.label(["C/arrow_worm_0000.png"], "B", was="C", source="mended")
        suspects = review.screen("mend")
        assert [(image["id"], image["note"]) for image in suspects.images] == [("A/copepod_0003.png", "C?")]
        review.act("keep", images={"A/copepod_0003.png": "A"})
        assert review.screen("mend").ids == []
        review.label(suspects.ids, "C", was="A", source="mended")
    records = select_images([data], labels=data / "fixes.csv").records
    assert [record.label for record in records] == ["ABC"[KINDS.index(kind_of(r.id))] for r in records]
    assert len(records) == 25


def test_the_labels_in_an_inputs_own_table_count_and_can_be_renamed_or_removed(data, tmp_path):
    first, second, third = (path.as_posix() for path in sorted(data.glob("st1/cop*"))[:3])
    (tmp_path / "set.csv").write_text(f"path,label\n{first},old\n{second},old\n{third},\n")
    with reviewing(tmp_path / "set.csv", tmp_path / "labels.csv") as review:
        assert review.state()["classes"] == [["old", 2]]
        review.label([second], None, was="old")
        review.act("rename", name="old", new_name="new")
    records = select_images([tmp_path / "set.csv"], labels=tmp_path / "labels.csv").records
    assert [(record.id, record.label) for record in records] == [(first, "new")]


def test_the_spot_check_draws_from_all_images_and_allows_no_choice(review):
    for kind in KINDS[:2]:
        review.label(review.of_kind(kind), kind)
    drawn = []
    for _ in range(12):
        (image,) = review.screen("spot", skip=drawn or review.screen("spot").ids).images
        other = next(id_ for id_ in review.of_kind("copepod") if id_ not in [image["id"], *drawn])
        assert "moved on" in review.label([other], "copepod", source="spot_check")["error"]
        review.label([image["id"]], kind_of(image["id"]), was=image["label"], source="spot_check")
        drawn.append(image["id"])
    assert set(map(kind_of, drawn)) == set(KINDS)
    review.label(drawn[:1], "second thoughts", was=kind_of(drawn[0]), source="mended")
    review.act("rename", name="copepod", new_name="Copepoda")
    assert {id_ for id_, label in read_labels(review.labels).items() if label.source == "spot_check"} == set(drawn)


def test_classes_are_added_renamed_merged_and_all_of_that_undone(review):
    review.label(review.of_kind("copepod")[:2], "Calanus")
    review.label(review.of_kind("copepod")[2:3], " calanus ")
    review.label(review.of_kind("copepod")[3:5], "Oithona")
    before = review.labels.read_bytes()
    review.act("add", name="rare")
    review.act("rename", name="Calanus", new_name="CALANUS")
    assert review.act("rename", name="Oithona", new_name="calanus")["message"] == "Merged Oithona into CALANUS"
    assert dict(review.state()["classes"]) == {"CALANUS": 5, "rare": 0}
    assert "has images" in review.act("remove", name="CALANUS")["error"]
    for _ in range(3):
        review.act("undo")
    assert dict(review.state()["classes"]) == {"Calanus": 3, "Oithona": 2}
    assert review.labels.read_bytes() == before


def test_a_second_tab_does_not_overrule_the_first_unseen(review):
    ids = review.of_kind("copepod")
    review.label(ids[:4], "first")
    assert review.label(ids[:6], "second")["warning"].endswith(": 4.")
    assert review.label(ids[:6], "third")["outdated"]
    assert dict(review.state()["classes"]) == {"first": 4, "second": 2}


def test_an_image_that_has_gone_is_passed_over(data, tmp_path):
    data = shutil.copytree(data, tmp_path / "copy")
    with reviewing(data, tmp_path / "labels.csv") as review:
        (first,) = review.screen("spot").ids
        (data / first).unlink()
        assert review.screen("spot").ids not in ([], [first])
        assert review.state()["unreadable"] == 1
