"""Runs the graphs that jobs.json lists, in whichever onnxruntime is installed.

Doubles travel as text, because JSON has no NaN.
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime

answers = {}
for name, columns in json.loads(Path("jobs.json").read_text()).items():
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    feed = {
        own.name: np.array(columns[own.name], float if "double" in own.type else object)[:, None]
        for own in session.get_inputs()
    }
    outputs = zip(session.get_outputs(), session.run(None, feed), strict=True)
    answers[name] = {own.name: [*map(str, values.ravel().tolist())] for own, values in outputs}
print(json.dumps({"version": onnxruntime.__version__, "answers": answers}))
