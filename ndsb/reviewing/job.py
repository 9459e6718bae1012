"""What a review is about, and where its features are kept."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ndsb.datasets.cache import cache_root
from ndsb.inference.ensemble import Ensemble, load_ensemble
from ndsb.model import members_of, model_file
from ndsb.support.files import source_hash

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Job:
    inputs: list[Path]
    labels: Path
    model: Path | None = None
    recipe: Path | None = None

    def load_model(self) -> Ensemble:
        """With one view. Of an ensemble, the first member."""
        return load_ensemble([self._member], [self.recipe] if self.recipe else [], views=1)

    @cached_property
    def catalogue_file(self) -> Path:
        return self._folder / f"{_hash(source_hash(_HERE.parent / 'datasets'), _HERE / 'catalogue.py')}.catalogue"

    @cached_property
    def features_file(self) -> Path:
        pictures = source_hash(_HERE.parent / "datasets" / "images")
        return (
            self._folder / f"{_hash(pictures, _HERE / 'features.py', model_file(self._member), self.recipe)}.features"
        )

    def forget_old_files(self) -> None:
        """Keep one model's features besides this one's, for going back and forth."""
        for current, spare in (self.features_file, 1), (self.catalogue_file, 0):
            others = set(self._folder.glob(f"*{current.suffix}")) - {current}
            for file in sorted(others, key=os.path.getmtime, reverse=True)[spare:]:
                file.unlink(missing_ok=True)

    @property
    def _member(self) -> Path:
        return members_of(self.model or Path("pretrained"))[0]

    @cached_property
    def _folder(self) -> Path:
        # Users may share a cache, but never a catalogue, which is a pickle.
        folder = cache_root() / f"review-{_hash(str(Path.home()), *(str(path.resolve()) for path in self.inputs))}"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)  # This fails if someone else made it.
        return folder


def _hash(*parts: str | Path | None) -> str:
    """Of texts, and of files' contents."""
    contents = (part.read_bytes() if isinstance(part, Path) else os.fsencode(part or "") for part in parts)
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:24]
