import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

from quickthorn import load_model
from tests.support.models import training_rows


def test_compile_says_what_it_built_and_checked(cli, tmp_path):
    rows, labels = training_rows(features=3)
    trainer = LGBMClassifier(n_estimators=3, verbose=-1).fit(rows, labels)
    trainer.booster_.save_model(tmp_path / "model.txt")
    pd.DataFrame(rows, columns=list("abc")).assign(Label=labels).to_csv(tmp_path / "rows.csv", index=False)
    options = ["--features", "a, b,c", "--classes", "Normal,mirai", "--threshold", 0.9, "--input", "packet"]
    done = cli("compile", "model.txt", "-o", "model.qtm", *options, "--check", "rows.csv", cwd=tmp_path)

    for fact in ("vector: it is the faster", "armv7", "300 rows of the table agree", "none of its features"):
        assert fact in done.stdout
    model = load_model(tmp_path / "model.qtm")
    spec = model.spec
    assert (spec.features, spec.classes, spec.threshold, spec.input) == (
        tuple("abc"),
        ("benign", "mirai"),
        0.9,
        "packet",
    )
    np.testing.assert_allclose(model.predict(rows), trainer.booster_.predict(rows), atol=1e-5)


def test_a_damaged_model_gets_one_line_and_leaves_the_old_bundle(cli, tmp_path):
    (tmp_path / "model.txt").write_text("tree\nversion=v4\n\nTree=0\nend of trees\n")
    (tmp_path / "model.qtm").write_text("old")
    done = cli("compile", "model.txt", "-o", "model.qtm", status=2, cwd=tmp_path)
    assert (done.stderr.count("\n"), (tmp_path / "model.qtm").read_text()) == (1, "old")
