from ipaddress import ip_address, ip_network

from hypothesis import given
from hypothesis import strategies as st

from quickthorn.config.schema import Config, IgnoreConfig
from quickthorn.service.leases import Lease, parse_leases
from quickthorn.service.survey import Survey
from quickthorn.site import PRIVATE_NETWORKS, IgnoreRule
from tests.support.namespaces import Network

DNSMASQ = """1777889703 B8:27:EB:00:00:01 192.168.1.40 camera 01:b8:27:eb:00:00:01
0 b8:27:eb:00:00:02 192.168.1.41 * *
duid 00:01:00:01:2c:00:00:00:b8:27:eb:00:00:09
1777889703 3942645763 fd00::40 phone 00:01:00:01:2c:00:00:00:b8:27:eb:00:00:03
"""
ISC = """lease 192.168.1.50 {
  starts 1 2026/05/04 10:15:03;
  hardware ethernet b8:27:eb:00:00:05;
  client-hostname "Living Room";
}
"""


def test_both_lease_formats():
    assert list(parse_leases(DNSMASQ + ISC)) == [
        Lease("b8:27:eb:00:00:01", "192.168.1.40", "camera"),
        Lease("b8:27:eb:00:00:02", "192.168.1.41", None),
        Lease(None, "fd00::40", "phone"),
        Lease("b8:27:eb:00:00:05", "192.168.1.50", "Living Room"),
    ]


@given(st.lists(st.sampled_from((DNSMASQ + ISC).split("\n")) | st.text() | st.text().map("1 0 10.0.0.1 {}".format)))
def test_any_lease_file_gives_addresses_and_inert_names(lines):
    for lease in parse_leases("\n".join(lines)):
        assert ip_address(lease.address)
        assert lease.name is None or (lease.name.isprintable() and len(lease.name) < 64)


def test_names_follow_the_lease_file_and_the_config_wins(tmp_path):
    leases, survey = tmp_path / "leases", Survey("pi", ())
    config = Config(devices={"192.168.1.40": "porch"}, dhcp_leases=(leases,), ignore=(IgnoreConfig(port=22),))
    assert survey.site(config).names == {"192.168.1.40": "porch"}
    leases.write_text(DNSMASQ)
    site = survey.site(config)
    assert site.names == {"192.168.1.40": "porch", "b8:27:eb:00:00:01": "porch", "fd00::40": "phone"}
    assert site.ignore == (IgnoreRule(port=22),)


def test_home_is_the_private_ranges_and_the_interfaces_own_unless_set():
    with Network() as network:
        gateway, _ = network.pair()
        gateway.ip("address add 2001:db8:1::1/64 dev eth0 nodad", "address add 203.0.113.9/24 dev lo")
        with gateway.entered():
            default = Survey("pi", ("eth0",)).site(Config())
            chosen = Survey("pi", ("eth0",)).site(Config(home_networks=(ip_network("10.1.0.0/16"),)))
    assert default.home_networks == (*PRIVATE_NETWORKS, ip_network("2001:db8:1::/64"))
    assert chosen.home_networks == (ip_network("10.1.0.0/16"),)
