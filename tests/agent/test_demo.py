import re


def test_the_demo_shows_each_attack_through_the_broker_and_then_the_cost(cli):
    done = cli("demo")
    opened = re.findall(r"OPEN +\w+ +(\w+) +([\w-]+)", done.stdout)
    assert [kind for kind, _ in opened] == ["scan", "brute_force", "flood"]
    assert (opened[0][1], opened[2][1]) == ("porch-camera", "thermostat")
    assert done.stdout.count("CLOSED") == 3
    assert "peak memory" in done.stdout
    assert done.stderr == ""
