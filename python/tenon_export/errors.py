"""The exporter's one error."""


class ExportError(Exception):
    """The checkpoint can't be exported, or the export doesn't compute what transformers does."""
