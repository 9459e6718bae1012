"""The names of the files in a run folder."""

RECIPE, MODEL, CHECKPOINT = "recipe.toml", "model.h5", "checkpoint.h5"
HISTORY, VALIDATION, METRICS, REPORT = "history.csv", "validation.csv", "metrics.json", "report.html"
CLASS_SCORES, COUNT_CHECK = "class_scores.csv", "count_check.csv"
SCORE_FILES = (VALIDATION, CLASS_SCORES, COUNT_CHECK, METRICS, REPORT)
