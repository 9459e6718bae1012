"""Which setting wins, and which have no effect."""

import tomllib

import pytest

from ndsb.errors import UserError
from ndsb.recipes import RECIPES, as_toml, make_recipe
from ndsb.recipes.reading import Source, read_source
from ndsb.recipes.resolving import check_runnable, resolve


def options(**settings):
    return Source("options", settings)


def file(folder, name, text):
    (folder / name).write_text(text)
    return read_source(folder / name)


def runnable(*sources):
    check_runnable(resolved := resolve(sources))
    return resolved.recipe


def test_options_win_over_toml_over_python_over_the_job_over_the_recipe_and_each_is_named(tmp_path):
    toml = file(tmp_path, "a.toml", 'network = "fast"\nviews = 2\nseed = 2')
    code = file(tmp_path, "b.py", "settings = dict(views=1, seed=1, side=20)\naugment = print")
    resolved = resolve([toml, code, options(seed=3, minutes=1)])
    found = resolved.recipe.model_dump(include={"seed", "views", "side", "dropout", "hidden"})
    assert found == {"seed": 3, "views": 2, "side": 20, "dropout": 0, "hidden": 256}
    for said in ("options: seed=3 minutes=1", "a.toml: views=2", "b.py: side=20", "under 3 minutes: rotation=12"):
        assert said in resolved.explanation


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "adamw", "clip": 0.1},
        {"optimizer": "adamw", "rho": 0.99},
        {"optimizer": "nesterov", "clip": 0.1},
        {"optimizer": "momentum", "weight_decay": 0.1},
        {"muon_rate": 0.1},
        {"l2": 0, "l2_fall": 2},
        {"steps": 5, "minutes": 1},
        {"steps": 5, "epochs": 1},
        {"teacher_weight": 0.9},
        {"init_layers": "conv"},
        {"fit": "align", "trim": True},
    ],
)
def test_a_setting_without_effect_is_refused(settings):
    with pytest.raises(UserError, match=f"{list(settings)[-1]} has no effect"):
        runnable(options(**settings))


@pytest.mark.parametrize(
    ("function", "setting"),
    [("schedule", {"learning_rate": 0.1}), ("updates", {"optimizer": "muon"}), ("loss", {"class_weights": "balanced"})],
)
def test_so_is_one_that_a_function_replaces(function, setting):
    with pytest.raises(UserError, match=f"own function `{function}`"):
        runnable(Source("", setting, functions={function: print}))


def test_minutes_are_refused_beside_a_recipes_steps_but_replace_a_runs(tmp_path):
    with pytest.raises(UserError, match="minutes has no effect beside steps"):
        runnable(file(tmp_path, "a.py", "settings = {'steps': 9}\nbuild = print"), options(minutes=2))
    run = file(tmp_path, "recipe.toml", as_toml(make_recipe(minutes=1, steps=9)))
    assert [runnable(run, options(**more)).steps for more in ({}, {"minutes": 1}, {"minutes": 2})] == [9, 9, 0]


@pytest.mark.parametrize("name", RECIPES)
def test_a_runs_recipe_lists_only_what_had_an_effect_and_gives_the_same_recipe(name, tmp_path):
    listed = tomllib.loads(text := as_toml(recipe := make_recipe(name, epochs=2)))
    idle = {"weight_decay", "muon_rate"} if name == "lenet" else {"clip", "l2_fall"}
    assert not listed.keys() & {*idle, "steps", "minutes", "teacher_weight", "init", "init_layers"}
    assert runnable(file(tmp_path, "recipe.toml", text)).model_dump() == recipe.model_dump()


def test_a_runs_recipe_takes_a_change_of_optimizer_but_an_edited_copy_is_checked(tmp_path):
    run = file(tmp_path, "recipe.toml", text := as_toml(make_recipe("lenet")))
    assert runnable(run, options(optimizer="adamw")).optimizer == "adamw"
    assert "Without effect: rho, clip" in resolve([run, options(optimizer="adamw")]).explanation
    with pytest.raises(UserError, match="weight_decay has no effect"):
        runnable(file(tmp_path, "copy.toml", text + "weight_decay = 0.1"))
