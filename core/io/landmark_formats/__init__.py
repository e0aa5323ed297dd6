"""The landmark formats. Each reader returns the file's specimens, with NaN for missing points."""
