import numpy as np
import pandas as pd
import pytest

from quickthorn.engine import Engine
from quickthorn.errors import InputError
from quickthorn.features import missing_features
from quickthorn.model import load_model
from quickthorn.model.library import host_target
from quickthorn_compile.learners.training import Job, train_bundle

ATTACK = np.arange(200) % 2
CIC = pd.DataFrame(
    {"Flow Duration": 1000 + 70_001 * ATTACK, "Protocol": 6, "Init_Win_bytes_forward": 512, "Label": ATTACK}
)
OTHER_METER = CIC.rename(columns={"Flow Duration": "flow_duration"}).assign(**dict.fromkeys("abcdef", 0))


def trained(folder, frame, features="flow_duration", **options):
    frame.to_csv(folder / "flows.csv", index=False)
    given = {"data": [str(folder / "flows.csv")], "output": str(folder / "model.qtm"), "target": host_target()}
    train_bundle(Job.parse(given | {"learner": "logistic", "features": features} | options))
    return load_model(folder / "model.qtm")


@pytest.mark.parametrize(("window", "revision"), [(512, 1), (-1, 0)])
def test_the_release_is_told_by_columns_that_the_model_does_not_use(tmp_path, window, revision):
    spec = trained(tmp_path, CIC.assign(Init_Win_bytes_forward=window)).spec
    assert (spec.revisions, missing_features(spec)) == ({"flow_duration": revision}, [])


@pytest.mark.parametrize(
    ("frame", "options", "refused"),
    [
        (OTHER_METER, {}, "flow_duration"),
        (OTHER_METER, {"epsilon": 1}, "flow_duration"),
        (CIC.assign(**{"Flow Duration": CIC["Flow Duration"] / 1e6}), {}, "flow_duration"),
        (CIC.assign(Protocol="TCP"), {"features": "flow_duration,protocol"}, "protocol"),
    ],
    ids=["another meter", "another meter, private", "seconds", "text"],
)
def test_a_feature_that_only_shares_its_name_with_the_agents_does_not_run(tmp_path, frame, options, refused):
    model = trained(tmp_path, frame, **options)
    assert missing_features(model.spec) == [refused]
    with pytest.raises(InputError, match=refused):
        Engine([model])
