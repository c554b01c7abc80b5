"""Treelite's checkpoint format, version 4, as named arrays.

Treelite's own reader trusts every length and index in a file, and a bundle may come from a stranger.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

VERSION = (4, 0, 0)
FLOAT_TYPES = {2: "f4", 3: "f8"}
FLOAT64 = 3

Fields = dict[str, NDArray[Any]]

# A type with [] is an array, which its length precedes. "real" is the model's threshold and leaf type.
PREAMBLE = {"major": "i4", "minor": "i4", "patch": "i4", "threshold_type": "u1", "leaf_output_type": "u1"}
HEADER = {
    "num_tree": "u8",
    "num_feature": "i4",
    "task_type": "u1",
    "average_tree_output": "u1",
    "num_target": "i4",
    "num_class": "i4[]",
    "leaf_vector_shape": "i4[]",
    "target_id": "i4[]",
    "class_id": "i4[]",
    "postprocessor": "u1[]",
    "sigmoid_alpha": "f4",
    "ratio_c": "f4",
    "base_scores": "f8[]",
    "attributes": "u1[]",
    "optional_fields": "i4",
}
TREE = {
    "num_nodes": "i4",
    "has_categorical_split": "u1",
    "node_type": "i1[]",
    "cleft": "i4[]",
    "cright": "i4[]",
    "split_index": "i4[]",
    "default_left": "u1[]",
    "leaf_value": "real[]",
    "threshold": "real[]",
    "cmp": "i1[]",
    "category_list_right_child": "u1[]",
    "leaf_vector": "real[]",
    "leaf_vector_begin": "u8[]",
    "leaf_vector_end": "u8[]",
    "category_list": "u4[]",
    "category_list_begin": "u8[]",
    "category_list_end": "u8[]",
    "data_count": "u8[]",
    "data_count_present": "u1[]",
    "sum_hess": "f8[]",
    "sum_hess_present": "u1[]",
    "gain": "f8[]",
    "gain_present": "u1[]",
    "optional_fields": "i4",
    "optional_node_fields": "i4",
}


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def fields(self, layout: dict[str, str], real: str = "") -> Fields:
        fields = {}
        for name, kind in layout.items():
            count = int(self._take("u8", 1)[0]) if kind.endswith("[]") else 1
            fields[name] = self._take(kind.removesuffix("[]").replace("real", real), count)
        if any(values.any() for name, values in fields.items() if name.startswith("optional")):
            raise ValueError("it has fields from a newer Treelite")
        return fields

    def _take(self, kind: str, count: int) -> NDArray[Any]:
        start, self._at = self._at, self._at + count * np.dtype(kind).itemsize
        if self._at > len(self._data):
            raise ValueError("it is cut short")
        return np.frombuffer(self._data, f"<{kind}", count, start)


def parse(data: bytes) -> tuple[Fields, list[Fields]]:
    """The header and the trees. Raises ValueError unless they are all there; what they say is not checked."""
    reader = _Reader(data)
    major, _, _, threshold_type, leaf_type = (int(value[0]) for value in reader.fields(PREAMBLE).values())
    if major != VERSION[0] or threshold_type != leaf_type or leaf_type not in FLOAT_TYPES:
        raise ValueError(f"it is not a checkpoint of Treelite {VERSION[0]}")
    header = reader.fields(HEADER)
    return header, [reader.fields(TREE, FLOAT_TYPES[leaf_type]) for _ in range(int(header["num_tree"][0]))]


def serialise(header: dict[str, Any], trees: list[dict[str, Any]]) -> bytes:
    """A float64 checkpoint. A field that is left out is empty, or zero."""
    preamble = dict(zip(PREAMBLE, (*VERSION, FLOAT64, FLOAT64), strict=True))
    parts = []
    for layout, fields in [(PREAMBLE, preamble), (HEADER, header), *((TREE, tree) for tree in trees)]:
        for name, kind in layout.items():
            values = fields.get(name, () if kind.endswith("[]") else 0)
            if kind.endswith("[]"):
                parts.append(len(values).to_bytes(8, "little"))
            parts.append(np.asarray(values).astype("<" + kind.removesuffix("[]").replace("real", "f8")).tobytes())
    return b"".join(parts)
