"""Exports that answer as the service does. Each is run on boundary rows before it is returned.

Importing this package also registers loe-serve's estimators with skl2onnx.
"""

from loe_exporters.converters import register
from loe_exporters.exports import experts_to_onnx, league_to_onnx, to_onnx, to_sql

__all__ = ["experts_to_onnx", "league_to_onnx", "to_onnx", "to_sql"]

register()
