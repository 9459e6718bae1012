"""The stored model and its format."""

from ndsb.model.stored import (
    PRETRAINED,
    Model,
    learnt_by,
    load_model,
    member_folder,
    member_folders,
    members_of,
    model_file,
)

__all__ = [
    "PRETRAINED",
    "Model",
    "learnt_by",
    "load_model",
    "member_folder",
    "member_folders",
    "members_of",
    "model_file",
]
