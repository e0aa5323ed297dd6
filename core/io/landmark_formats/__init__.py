"""The landmark formats. Each reader returns the file's specimens, with NaN for missing points."""

SUFFIXES = (".mrk.json", ".json", ".fcsv", ".tps", ".pts", ".csv", ".tsv", ".nts", ".dta", ".txt")
