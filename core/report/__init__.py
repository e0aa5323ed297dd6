"""Pictures and pages, drawn from results. Importing this much loads nothing heavy."""

PICTURE_SUFFIXES = (".png", ".pdf", ".svg")
