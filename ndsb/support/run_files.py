"""The names of the files in a run folder."""

RECIPE, MODEL, CHECKPOINT = "recipe.toml", "model.h5", "checkpoint.h5"
HISTORY, VALIDATION, METRICS, REPORT = "history.csv", "validation.csv", "metrics.json", "report.html"
SCORE_FILES = (VALIDATION, METRICS, REPORT)
