"""Small fitted models and bundles, and a way to alter a bundle."""

import hashlib
import json
import zipfile

import numpy as np

from quickthorn.model.library import host_target
from quickthorn_compile import compile_model


def training_rows(seed=0, count=300, features=6, classes=2, missing=0.0):
    """Columns of unlike scales, with repeats and zeros, and labels that depend on them only loosely."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, features))
    signal = rows @ random.normal(size=features) + random.normal(size=count)
    labels = signal.argsort().argsort() * classes // count
    rows[:, 1::3] = np.rint(rows[:, 1::3])
    rows *= 10.0 ** random.integers(-3, 7, features)
    rows[random.random(rows.shape) < missing] = np.nan
    return rows.astype(np.float32), labels


def small_tree(seed=0, **shape):
    from sklearn.tree import DecisionTreeClassifier

    rows, labels = training_rows(seed, **shape)
    return DecisionTreeClassifier(max_depth=4, random_state=0).fit(rows, labels), rows


def host_bundle(model, path, **options):
    compile_model(model, path, [host_target()], **options)
    return path


def altered(bundle, path, change):
    """Copy a bundle. `change(manifest, files)` edits it in place, and the hashes are then made to match."""
    with zipfile.ZipFile(bundle) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(files.pop("manifest.json"))
    change(manifest, files)
    for model in manifest["models"]:
        for member in (model["source"], *model["libraries"].values()):
            data = files[member["path"]]
            member.update(size_bytes=len(data), sha256=hashlib.sha256(data).hexdigest())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {"manifest.json": json.dumps(manifest), **files}.items():
            archive.writestr(name, data)
    return path
