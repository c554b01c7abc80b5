"""Runs ONNX Runtime and lleaves for predictor.py, in their own environment: lleaves needs an older llvmlite.

It prints its contenders' names, then answers each line "NAME,BATCH_SIZE" with a timing.
"""

import json
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lleaves
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import skl2onnx
from onnxmltools.convert.common.data_types import FloatTensorType

from quickthorn.bench.timing import time_batches


def onnx_graph(folder: Path, columns: int) -> onnx.ModelProto:
    if (folder / "catboost.onnx").exists():
        graph = onnx.load(folder / "catboost.onnx")
        zip_map = graph.graph.node.pop()  # It would make a dict for each row.
        del graph.graph.output[:]
        graph.graph.output.append(onnx.helper.make_tensor_value_info(zip_map.input[0], onnx.TensorProto.FLOAT, None))
        return graph
    model = pickle.loads((folder / "model.pickle").read_bytes())  # predictor.py has just written it.
    types = [("rows", FloatTensorType([None, columns]))]
    if type(model).__module__.startswith("xgboost"):
        return onnxmltools.convert_xgboost(model, initial_types=types)
    if type(model).__module__.startswith("lightgbm"):
        return onnxmltools.convert_lightgbm(model, initial_types=types, zipmap=False)
    return skl2onnx.to_onnx(model, np.zeros((1, columns), np.float32), options={"zipmap": False})


def contenders(folder: Path, columns: int) -> dict[str, Callable[[Any], Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(onnx_graph(folder, columns).SerializeToString(), options)
    source, wanted = session.get_inputs()[0].name, [session.get_outputs()[-1].name]
    found = {"ONNX Runtime": lambda rows: session.run(wanted, {source: rows})[0][:, 1]}
    if (folder / "lightgbm.txt").exists():
        compiled = lleaves.Model(str(folder / "lightgbm.txt"))
        compiled.compile(cache=str(folder / "lleaves.o"), use_fp64=False)
        found["lleaves"] = lambda rows: compiled.predict(rows, n_jobs=1)
    return found


def main(folder: Path) -> None:
    rows, expected = np.load(folder / "rows.npy"), np.load(folder / "expected.npy")
    found = contenders(folder, rows.shape[1])
    for name, predict in found.items():
        if np.median(np.abs(predict(rows) - expected)) > 1e-5:
            sys.exit(f"{name} does not give the trainer's scores")
    print(json.dumps(list(found)), flush=True)
    for line in sys.stdin:
        name, batch_size = line.split(",")
        print(time_batches(found[name], rows, int(batch_size)).rows_per_s, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
