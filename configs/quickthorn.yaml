# Quickthorn's settings. Each is optional: remove the "# " before a line to use it.
# Relative paths start from this file's folder. `systemctl reload quickthorn` applies a change.
version: 1

## What to watch. On a router, pick the LAN side: past NAT, every device looks like the router.
# interfaces: [br0]

## This gateway's name in topics and alerts. Default: the host name and a suffix from the machine id.
# gateway: kitchen-pi

## Model bundles. `default`, `records` (for --ipfix) and `packet` (for `edge`) ship with Quickthorn.
# models: [default]

## Whose devices are ours. Default: the private ranges and the watched interfaces' own networks.
# home_networks: [192.168.1.0/24, "fd00::/8"]

## Names for alerts, by MAC or by address. They win over the names in DHCP leases.
# devices:
#   b8:27:eb:00:00:01: porch-camera
#   192.168.1.10: nas

## Lease files of dnsmasq (also Pi-hole and OpenWrt) or ISC dhcpd.
# dhcp_leases: [/var/lib/misc/dnsmasq.leases]

## Incidents to keep quiet about. A rule silences those that match all of its keys.
# ignore:
#   - address: 192.168.1.5
#     kind: scan
#   - mac: b8:27:eb:00:00:02
#     target: 192.168.1.0/24
#     port: 22

mqtt:
  ## With no URL the agent connects nowhere. mqtts:// is TLS, always verified.
  # url: mqtts://broker.example:8883
  # username: quickthorn
  ## The password is this file's first line, or else $QUICKTHORN_MQTT_PASSWORD.
  # password_file: mqtt-password
  ## The authority that signed the broker's certificate. Default: the system's.
  # ca_file: ca.pem
  ## A client certificate.
  # cert_file: gateway.pem
  # key_file: gateway.key
  ## Default: the gateway's name.
  # client_id: kitchen-pi
  # base_topic: quickthorn/{gateway}
  ## Single topics, for a broker that dictates them: alerts, telemetry or status.
  # topics:
  #   alerts: devices/{gateway}/messages/events/
  ## false for a broker that allows no retained message.
  # retain: true
  ## Subscribe to our own alerts, to notice an ACL that discards them.
  # confirm_delivery: true
  ## How many alerts may wait for the broker.
  # outbox_alerts: 10000
  ## How long a replay or a command waits for the broker.
  # timeout: 10s

# telemetry_interval: 10s

## Appear in Home Assistant as a device.
# home_assistant: true

## Also write alerts as Suricata EVE records.
# eve_log: /var/log/quickthorn/eve.json

## Serve metrics. `prometheus: true` listens on 127.0.0.1:9464.
# prometheus:
#   listen: 127.0.0.1:9464

## Take models from `quickthorn deploy`, if one of these keys signed them. `quickthorn keygen` prints the line.
# updates:
#   trusted_keys:
#     - ed25519:ReplaceThisWithTheLineFromQuickthornKeygen0=

## Block attackers with nftables. It needs CAP_NET_ADMIN: see the unit. Start with a dry run.
# blocking:
#   dry_run: true
#   duration: 10m
#   never: [192.168.1.10]

## For --log: the reverse proxies whose X-Forwarded-For is believed. Default: none.
## No client in a log is blocked until this is set. Write [] if there is no proxy.
# access_log:
#   trusted_proxies: [127.0.0.1, 192.168.1.2]

## Who may send flow records to --ipfix or to the controller. Default: loopback and the private ranges.
# ipfix:
#   exporters: [192.168.1.1]

## Be the second stage behind `quickthorn controller`, and sign verdicts with this key from `quickthorn keygen`.
# edge:
#   key_file: edge.key

## Read only by `quickthorn controller`: the switch port that the edge agent watches, and that agent's public key.
# controller:
#   edge_port: 9
#   edge_keys:
#     - ed25519:ReplaceThisWithTheLineFromQuickthornKeygen0=
#   routers: [192.168.1.1]
