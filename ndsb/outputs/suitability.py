"""Saying that a whole input does not suit the model."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from ndsb.datasets.wording import name_some

# An input does not suit the model if this share of it, and this many images, are unlike anything learnt.
UNSUITED_SHARE, FEWEST_NOVEL_IMAGES = 0.1, 5


def is_unsuited(n_novel: int, n_images: int) -> bool:
    return bool(n_novel >= max(FEWEST_NOVEL_IMAGES, UNSUITED_SHARE * n_images))


def unsuited_warning(novel_shares: Mapping[Path, float] | Mapping[str, float], model: Path) -> str:
    shares = [f"{share:.0%} of {source}" for source, share in novel_shares.items()]
    return (
        f"These images do not suit the model: {name_some(shares)} is unlike anything that it learnt, so do not "
        "trust their labels or counts. Label a few hundred of them, and fine-tune it:\n"
        f"    ndsb train LABELLED --recipe fast --init {shlex.quote(str(model))} --minutes 5"
    )
