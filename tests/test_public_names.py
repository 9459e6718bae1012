"""The names in the manual and notebooks of release 0.3.1, which users' scripts import."""

from importlib import import_module

import pytest

NAMES = {
    "ndsb": "PlanktonClassifier load",
    "ndsb.augment": "Augmentation transforms warp",
    "ndsb.datasets": """
        Preprocessing copy_groups generate list_images load_dataset matches read_records split split_by_list
    """,
    "ndsb.download": "main",
    "ndsb.errors": "UserError",
    "ndsb.evaluate": "main",
    "ndsb.export": "main",
    "ndsb.inference": "Predictor",
    "ndsb.init": "orthogonal",
    "ndsb.layers": """
        BatchNormLayer ConvLayer DropoutLayer HiddenLayer LeNetConvPoolLayer LeakyReLU LogisticLayer cyclic_pool
        cyclic_roll cyclic_slice for_prediction global_pool maxout pool2d relu residual_sum sigmoid state_updates tanh
    """,
    "ndsb.metrics": "log_loss",
    "ndsb.model": "load_model",
    "ndsb.ops": "conv2d matmul",
    "ndsb.predict": "main",
    "ndsb.recipes": "make_recipe",
    "ndsb.train": "main",
    "ndsb.training": "train",
    "ndsb.updates": "adamw averaged momentum muon nesterov",
}


@pytest.mark.parametrize("module", NAMES)
def test_every_name_still_imports_and_can_be_called(module):
    imported = import_module(module)
    assert [name for name in NAMES[module].split() if not callable(getattr(imported, name, None))] == []
