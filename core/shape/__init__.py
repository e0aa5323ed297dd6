"""Statistical shape models: arrays in, arrays out."""
