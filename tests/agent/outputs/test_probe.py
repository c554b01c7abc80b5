from tests.support.broker import Broker, wait_for


def test_a_test_alert_opens_and_closes_and_leaves_the_status_alone(cli, tmp_path):
    with Broker(tmp_path) as broker:
        subscriber = broker.subscribe()
        assert "came back" in cli("test-alert", "--mqtt", broker.url).stdout
        wait_for(lambda: len(subscriber.messages) == 2)
        assert [(alert["kind"], alert["status"]) for alert in subscriber.json()] == [
            ("test", "open"),
            ("test", "closed"),
        ]


def test_a_test_alert_that_the_acl_discards_fails(cli, tmp_path):
    (tmp_path / "acl").write_text("topic read #\n")
    with Broker(tmp_path, f"acl_file {tmp_path}/acl") as broker:
        assert "ACL" in cli("test-alert", "--mqtt", broker.url, status=1).stderr
