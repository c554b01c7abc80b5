"""Models that were fitted on a data frame's categorical columns know each value only by its place in a list."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from xgboost import XGBClassifier

from quickthorn import InputError, load_model
from tests.support.models import host_bundle, training_rows

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

TRAINERS = {
    "lightgbm": lambda: LGBMClassifier(n_estimators=4, min_data_per_group=1, n_jobs=1, verbose=-1),
    "xgboost": lambda: XGBClassifier(n_estimators=4, enable_categorical=True, n_jobs=1),
    "sklearn": lambda: HistGradientBoostingClassifier(max_iter=2),
}
PORTS, SERVICES = [443, 2, 80, 0], ["tls", "ssh", "http", "dns"]


def fit(library, values, ordered=False):
    """The labels depend on the category, which is missing in some rows."""
    rows, labels = training_rows(features=1)
    codes = np.arange(len(rows)) % (len(values) + 1) - 1
    frame = pd.DataFrame({"size": rows[:, 0], "service": pd.Categorical.from_codes(codes, values, ordered)})
    return TRAINERS[library]().fit(frame, (codes % 3 == 0) | (labels & (codes == 1)).astype(bool)), frame


@pytest.mark.parametrize("library", TRAINERS)
def test_rows_hold_the_numbers_themselves_as_the_agents_do(library, tmp_path):
    trainer, frame = fit(library, PORTS)
    model = load_model(host_bundle(trainer, tmp_path / "model.qtm"))
    for rows in (frame, frame.astype(np.float32).to_numpy()):
        np.testing.assert_allclose(model.predict(rows), trainer.predict_proba(frame)[:, 1], atol=1e-6)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_text_survives_a_file_a_checked_table_and_a_rebuild(library, tmp_path):
    trainer, frame = fit(library, SERVICES)
    expected = trainer.predict_proba(frame)[:, 1]
    getattr(trainer, "booster_", trainer).save_model(tmp_path / "model.json")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    first = host_bundle(tmp_path / "model.json", tmp_path / "first.qtm", check=tmp_path / "rows.csv")
    model = load_model(host_bundle(first, tmp_path / "second.qtm"))
    unseen = frame.assign(service=frame.service.astype(object).fillna("ntp"))
    for rows in (frame, unseen, frame.assign(service=frame.service.cat.codes).to_numpy()):
        np.testing.assert_allclose(model.predict(rows), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("library", "values", "ordered", "reason"),
    [
        ("lightgbm", PORTS, True, "which columns"),
        ("lightgbm", [2**24, 2**24 + 1], False, "one value as a float32"),
        ("xgboost", ["größe", "ssh"], False, "outside ASCII"),
        ("sklearn", SERVICES, False, "are text"),
    ],
)
def test_categories_that_cannot_be_told_apart_are_refused(library, values, ordered, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        host_bundle(fit(library, values, ordered)[0], tmp_path / "model.qtm")


def test_one_columns_categories_are_not_given_to_another(tmp_path):
    numbers = np.arange(300) % 9
    frame = pd.DataFrame({"kind": numbers, "port": pd.Categorical(np.resize(PORTS, 300))})
    trainer = TRAINERS["lightgbm"]().fit(frame, numbers % 2, categorical_feature=["kind"])
    with pytest.raises(InputError, match="which columns"):
        host_bundle(trainer, tmp_path / "model.qtm")
