from quickthorn.cli.run import BrokerOption, ConfigOption


def test_alert(config: ConfigOption = None, mqtt: BrokerOption = None) -> None:
    """Send a test alert, and check that the broker passes it on."""
    from quickthorn.config.schema import load_config
    from quickthorn.outputs.probe import send_test_alert

    print(send_test_alert(load_config(config, mqtt)))
