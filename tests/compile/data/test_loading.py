import numpy as np
import pandas as pd
import pytest

from quickthorn.errors import InputError
from quickthorn.model.preprocessing import Lookup, OneHot
from quickthorn_compile.data import Reading, load_dataset, model_columns
from quickthorn_compile.data.giveaways import find_giveaways
from quickthorn_compile.data.prepare import fit_preprocessing
from tests.support.tables import dataset, flows

FEATURES = ("rate", "size", "noise", "proto", "service")


def labelled(reading=None, **columns):
    return dataset(pd.DataFrame({"x": [5.0, 7.0, 2.0, 9.0], **columns}), **(reading or {}))


@pytest.mark.parametrize(
    ("columns", "classes", "labels"),
    [
        ({"Label": ["BENIGN", "DDoS", "Benign", "ddos"]}, ("benign", "DDoS"), [0, 1, 0, 1]),
        ({"is_attack": [0.0, 1.0, 1.0, 0.0]}, ("benign", "attack"), [0, 1, 1, 0]),
        ({"verdict": ["normal", "scan", "normal", "dos"]}, ("benign", "dos", "scan"), [0, 2, 0, 1]),
        ({"label": [0.0, 1, 1, 0], "attack_cat": ["Normal", "a", "b", "Normal"]}, ("benign", "a", "b"), [0, 1, 2, 0]),
        ({"label": ["Benign", "Background", None, "Malicious"]}, ("benign", "Malicious"), [0, 1]),
    ],
)
def test_a_plain_label_is_found(columns, classes, labels):
    data = labelled(**columns)
    assert (data.features, data.classes, data.labels.tolist()) == (("x",), classes, labels)


def test_a_detailed_label_takes_its_benign_rows_from_the_coarse_one():
    data = labelled(
        {"label": "detailed-label"}, label=["Benign", *["Malicious"] * 3], **{"detailed-label": [None, *"aba"]}
    )
    assert data.class_counts() == {"benign": 1, "a": 2, "b": 1}


@pytest.mark.parametrize(
    ("columns", "reading", "message"),
    [
        ({"z": [1.0, 2, 3, 4]}, {}, "name it with --label"),
        ({"label": [0.0, 1, 1, 0], "target": [1.0, 1, 0, 0]}, {}, "'label', 'target': choose one with --label"),
        ({"label": ["mqtt", "dos", "bulb", "dos"]}, {}, "--benign: it holds 'mqtt', 'dos', 'bulb'"),
        ({"label": [0.0, 1, 2, 1]}, {}, "--benign"),
        ({"label": ["Benign", "Benign_video", "dos", "abnormal"]}, {}, "'Benign_video' benign too"),
        ({"label": ["dos"] * 4}, {}, "holds only 'dos'"),
        ({"label": list("abab")}, {"benign": "c"}, "no class 'c'"),
        ({"label": list("abab")}, {"label": "lable"}, "did you mean 'label'"),
        ({"label": list("abab")}, {"benign": "a", "attacks": "z*"}, r"no attack class is called 'z\*'"),
        ({"label": list("abab")}, {"benign": "a", "keep": "label"}, "is the label"),
        ({"label": [0.0, 1, 1, 0], "n": ["1", "2", "1O", "4"]}, {}, "'n' holds numbers, but data row 3 has '1O'"),
    ],
)
def test_what_is_unclear_is_asked_for(columns, reading, message):
    with pytest.raises(InputError, match=message):
        labelled(reading, **columns)


def with_identifiers():
    frame = flows()
    count = np.arange(len(frame))
    scattered = count * 7919 % 1000
    return frame.assign(
        **{
            "Src IP": scattered * 1.0,
            "peer": [f"10.0.{n % 4}.1" for n in scattered],
            "srcPort": scattered * 1.0,
            "uid": scattered * 1.0,
            "seen": 1.7e9 + scattered,
            "when": [f"2024-03-{n % 28 + 1:02} 10:00" for n in scattered],
            "n": count * 1.0,
            "note": [f"text {n}" for n in count],
            "state": np.where(frame["label"] == "Benign", "Normal", "Odd"),
            "orig_ip_bytes": scattered * 1.0,
        }
    )


def test_identifiers_and_second_labels_stay_out():
    data = dataset(with_identifiers())
    assert data.features == (*FEATURES, "orig_ip_bytes")
    assert data.left_out == {
        "label": "the label",
        "Src IP": "an address",
        "peer": "an address",
        "srcPort": "a source port",
        "uid": "a flow id",
        "seen": "a time",
        "when": "a time",
        "n": "a row index",
        "note": "free text",
        "state": "a second label",
    }


def test_kept_addresses_and_times_are_the_same_numbers_in_training_and_in_use():
    frame = with_identifiers()
    data = dataset(frame, features="PEER,when")
    assert data.rows[0].tolist() == np.float32([10 * 2**24 + 1, 1709287200]).tolist()
    np.testing.assert_array_equal(model_columns(frame, data.features).to_numpy(np.float32), data.rows)


def test_rows_are_chosen_by_attack_share_and_repeats():
    twice = pd.concat([flows(), flows()], ignore_index=True)
    assert len(dataset(twice, duplicates="drop")) == 600
    counts = dataset(twice, attacks="FL*", attack_share=0.25).class_counts()
    floods = (twice["label"] == "flood").sum()
    assert counts == {"benign": 3 * floods, "flood": floods}


def test_preparation_agrees_with_scikit_learn():
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, TargetEncoder

    train, test = flows(), flows(100, seed=1)
    test.loc[0, ["noise", "service"]] = np.inf, "gopher"
    preprocessing = fit_preprocessing(dataset(train), "min-max")
    assert [type(step) for step in preprocessing.steps[3:]] == [OneHot, Lookup]

    def plain(frame, names):
        return frame[names].replace(np.inf, np.nan).astype(object).fillna(np.nan).to_numpy()

    steps = (
        (["rate", "size", "noise"], make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler())),
        (["proto"], make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False))),
        (["service"], TargetEncoder(smooth=10)),
    )
    is_attack = train["label"] != "Benign"
    expected = np.hstack(
        [step.fit(plain(train, names), is_attack).transform(plain(test, names)) for names, step in steps]
    )
    np.testing.assert_allclose(preprocessing.apply(dataset(test).rows), expected, atol=1e-6)


def test_text_that_is_often_missing_is_a_value_of_its_own():
    frame = flows()
    frame.loc[frame["label"] != "Benign", "service"] = None
    data = dataset(frame, features="service")
    encoded = fit_preprocessing(data, "none").apply(data.rows)[:, 0]
    assert encoded[data.labels > 0].min() > 0.9 > 0.1 > encoded[data.labels == 0].max()


def test_a_rare_category_is_not_stored():
    frame = flows()
    frame.loc[0, "service"] = "someone-in-particular"
    assert "someone" not in repr(fit_preprocessing(dataset(frame), "none"))


def test_a_column_that_gives_the_label_away_is_found():
    frame = flows(2000)
    frame["window"] = np.where(frame["label"] == "Benign", 10.0, 100.0)
    found = {(each.feature, each.attack) for each in find_giveaways(dataset(frame))}
    assert {feature for feature, attack in found if attack == "all attacks"} == {"window"}
    assert {("rate", "flood"), ("size", "scan")} < found
    assert not {"noise", "proto"} & {feature for feature, _ in found}


def test_the_traps_of_the_published_tables(data_dir):
    def load(name):
        return load_dataset([data_dir / "tables" / name], Reading())

    ciciot = load("ciciot2023/sample.csv.gz")
    assert ciciot.left_out == {"label_multiclass": "the label", "label_binary": "a second label"}
    assert ("Number", "DDoS") in [each[:2] for each in find_giveaways(ciciot)]
    thursday = load("cicids2017/thursday_web_attacks_balanced.csv.gz")
    assert set(thursday.left_out) == {"flow_id", "source_ip", "source_port", "destination_ip", "timestamp", "Label"}
    zeek = load("zeek_ctu/008-mixed.conn.log.gz")
    assert zeek.class_counts() == {"benign": 1402, "Malicious": 4201}
    assert {"ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "detailedlabel"} <= set(zeek.left_out)


@pytest.mark.parametrize("name", ["Src Pt", "sp", "sourceTransportPort", "Src IP dec", "attackDescription"])
def test_other_exporters_names_for_identifiers_and_labels_stay_out(name):
    assert labelled(label=[0.0, 1, 1, 0], **{name: [4.0, 8, 3, 5]}).features == ("x",)


def test_columns_that_are_named_for_the_label_and_follow_it_stay_out():
    frame = flows()
    frame["label_num"] = pd.factorize(frame["label"])[0]
    frame["is_flood"] = (frame["label"] == "flood") * 1.0
    frame["attack_tool"] = frame["proto"].fillna("nmap").where(frame["label"] != "Benign")
    frame["ipv6_flow_label"] = np.arange(len(frame)) % 7 * 1.0
    assert dataset(frame).features == (*FEATURES, "ipv6_flow_label")


def test_empty_labels_are_benign_only_if_the_user_says_so():
    attack_type = [None, "dos", "scan", None]
    with pytest.raises(InputError, match="--benign none"):
        labelled(attack_type=attack_type)
    assert labelled({"benign": "None"}, attack_type=attack_type).labels.tolist() == [0, 1, 2, 0]


def test_most_columns_and_not_one_decide_what_a_row_is():
    assert dataset(flows(), features="size").input == "flow"
    assert dataset(flows()[["rate", "label"]].assign(flows_1s=1.0, peers_10s=2.0)).input == "host"
