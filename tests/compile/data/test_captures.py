import pytest
import yaml

from quickthorn.errors import InputError
from quickthorn.synthetic import write_capture
from quickthorn_compile.data import Reading, load_dataset
from quickthorn_compile.scenarios import scenario
from quickthorn_compile.study.plan import plan_study
from quickthorn_compile.study.runner import Workers, run_experiments


def labels_file(folder, networks, names=("port-scan", "browsing")):
    listed = []
    for seed, network in enumerate(networks, 900_001):
        for made in (scenario(name, seed) for name in names):
            write_capture(folder / f"{made.name}.pcap", made.packets, headers_only=True)
            attacks = [{"kind": each.kind, "sources": list(map(str, each.sources))} for each in made.attacks]
            listed.append({"file": f"{made.name}.pcap", "network": network, "attacks": attacks})
    (folder / "labels.yaml").write_text(yaml.safe_dump({"captures": listed}))
    return folder / "labels.yaml"


def test_compare_holds_out_whole_networks(tmp_path):
    study = plan_study(None, [labels_file(tmp_path, ["north", "south"])], None, {"learners": "random-forest"})
    (result,) = run_experiments(study.experiments, Workers(), cost=False)[0].results
    assert (result.split, len(result.folds), result.attack) == ("group", 2, "scan")
    assert result.auc > 0.9


def test_within_one_network_each_capture_is_a_group(tmp_path):
    data = load_dataset([labels_file(tmp_path, ["home", "home"])])
    assert (data.input, len(set(data.groups))) == ("host", 4)


def test_captures_that_cannot_be_compared_are_refused(tmp_path):
    labels = labels_file(tmp_path, ["home"], ["port-scan"])
    with pytest.raises(InputError, match="must list a benign capture"):
        load_dataset([labels])
    with pytest.raises(InputError, match="flows --cic"):
        load_dataset([labels], Reading(input="flow"))
    with pytest.raises(InputError, match="give a labels file"):
        load_dataset(list(tmp_path.glob("*.pcap")))
