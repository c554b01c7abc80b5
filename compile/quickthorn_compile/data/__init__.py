"""Tables as they are published, turned into rows to learn from or to score."""

from quickthorn_compile.data.dataset import Dataset
from quickthorn_compile.data.loading import load_dataset, model_columns, read_frame
from quickthorn_compile.data.reading import Reading

__all__ = ["Dataset", "Reading", "load_dataset", "model_columns", "read_frame"]
