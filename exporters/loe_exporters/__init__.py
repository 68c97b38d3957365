"""Export a model to ONNX or SQL.

Each function runs its export on boundary rows, and returns it only if it answers as the model does.
Importing this package also registers loe-serve's estimators with skl2onnx.
"""

from loe_exporters.onnx.converters import register_estimators
from loe_exporters.onnx.export import experts_to_onnx, league_to_onnx, to_onnx
from loe_exporters.sql.export import to_sql

__all__ = ["experts_to_onnx", "league_to_onnx", "to_onnx", "to_sql"]

register_estimators()
