"""The file format of saved models, described in docs/file_format.md."""
