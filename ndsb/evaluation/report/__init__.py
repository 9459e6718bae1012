"""`report.html`: one self-contained page on how well a model does."""
