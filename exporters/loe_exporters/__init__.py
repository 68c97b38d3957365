"""Export a model to ONNX, SQL or PMML.

Each function runs its export on boundary rows, and returns it only if it answers as the model does.
PMML is run only if pypmml and Java are installed.
Importing this package also registers loe-serve's estimators with skl2onnx.
"""

from loe_exporters.onnx.converters import register_estimators
from loe_exporters.onnx.export import experts_to_onnx, league_to_onnx, to_onnx
from loe_exporters.pmml.export import to_pmml
from loe_exporters.sql.export import to_sql

__all__ = ["experts_to_onnx", "league_to_onnx", "to_onnx", "to_pmml", "to_sql"]

register_estimators()
