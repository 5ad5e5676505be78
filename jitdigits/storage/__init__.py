"""What users keep: model files, pickles and the loss log. docs/formats.md describes them."""
