"""Exports the visual encoder of a Hugging Face checkpoint as an ONNX folder for `tenon visual-build`."""

from .errors import ExportError
from .folder import export

__all__ = ["ExportError", "export"]
