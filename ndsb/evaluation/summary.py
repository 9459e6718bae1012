"""The score in words, and what a reader must know beside it."""

from collections.abc import Mapping
from typing import Any

from ndsb.support.wording import name_some

_COUNTED = {
    "n_model_labelled": "Images left out because only a model labelled them: {:,}. Unless the rest were drawn at "
    "random, the score does not hold for the whole: corrections alone are all mistakes.",
    "n_learnt": "Images left out because a model learnt from them: {:,}.",
    "n_calibrated": "Images left out because a model was calibrated on them: {:,}.",
    "n_dropped": "Images left out because training dropped their class: {:,}.",
    "n_chosen_on": "Scored images on which a model's epoch and thresholds were chosen, which flatters it: {:,}.",
    "n_novel": "Scored images that are unlike anything learnt: {:,}.",
    "skipped": "Unreadable files skipped: {:,}. They are named in metrics.json.",
}
_FLAGGED = {
    "generated_images": "These are generated drawings, not real plankton.",
    "epoch_chosen_on_validation": "The epoch was chosen on the scored images, which flatters the score a little.",
    "unsuited": "The model needs fine-tuning: many of these images are unlike those that it learnt from.",
}


def summary(metrics: Mapping[str, Any]) -> str:
    images = f"{metrics['n_validation']:,} {'generated ' * metrics.get('generated_images', False)}validation images"
    score = (
        f"Log loss {metrics['log_loss']:.3f}, accuracy {metrics['accuracy']:.1%} "
        f"and macro F1 {metrics['macro_f1']:.3f} on {images}."
    )
    if (own := f"{metrics['mean_view_loss']:.3f}") != f"{metrics['log_loss']:.3f}":
        score += f"\nThat averages several views of each image. The mean of the views' own losses is {own}."
    if (samples := metrics["n_samples"]) > 1:
        score += f"\nIn {samples:,} samples, the counts' errors add up to {metrics['count_error']:.1%} of the images."
    return "\n".join([score, *caveats(metrics)])


def caveats(metrics: Mapping[str, Any]) -> list[str]:
    lines, n_scored = [], metrics["n_classes_scored"]
    if missed := metrics["never_found"]:
        lines.append(f"Classes that were never found: {len(missed):,} of {n_scored:,} ({name_some(missed)}).")
    if untested := metrics["n_classes"] - n_scored:
        lines.append(
            f"Classes with no image to score, which macro F1 leaves out: {untested:,} of {metrics['n_classes']:,}."
        )
    lines += [sentence.format(metrics[key]) for key, sentence in (_FLAGGED | _COUNTED).items() if metrics.get(key)]
    if unknown := metrics.get("unknown_classes"):
        lines.append(
            f"Images left out because the model does not know their class: {sum(unknown.values()):,}, "
            f"in {name_some(list(unknown))}."
        )
    return lines
