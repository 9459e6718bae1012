"""The work of `predict`: the job, its saved answers, and the files that it writes."""
