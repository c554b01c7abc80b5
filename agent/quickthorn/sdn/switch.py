"""One switch's side of OpenFlow 1.3, in os-ken's messages. Bytes in and bytes out: the socket is the caller's."""

import logging
import math
import struct
from collections.abc import Mapping
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as messages
from os_ken.ofproto.ofproto_protocol import ProtocolDesc

from quickthorn.sdn.rules import Action, Rule
from quickthorn.sdn.settings import ControllerConfig

log = logging.getLogger(__name__)

COOKIE = int.from_bytes(b"quickthn")
"""On every rule but the one that forwards, so that ours can be removed and no others."""
LONGEST_RULE_S = 3600
"""A rule that is wanted for longer is written again at half of this."""
ROUNDING_S = 0.001
"""Else an error in the last bit of a time would lengthen a rule by a second, or have it written again."""
MAX_UNSENT_BYTES = 4 << 20
_PROTOCOL = ProtocolDesc(ofp.OFP_VERSION)
_HEADER = struct.Struct(ofp.OFP_HEADER_PACK_STR)


class ProtocolError(Exception):
    """The connection cannot go on."""


class Switch:
    def __init__(self, settings: ControllerConfig) -> None:
        self.unsent = bytearray()
        self.name: str | None = None
        """Its datapath id, once the handshake is over."""
        self._settings = settings
        self._unread = bytearray()
        self._installed_until_s: dict[Rule, float] = {}
        self._errors: set[tuple[int, int]] = set()
        self._send(messages.OFPHello(_PROTOCOL))

    def receive(self, data: bytes) -> list[bytes]:
        """Returns the frames that the switch passed up."""
        self._unread += data
        frames = []
        while len(self._unread) >= _HEADER.size:
            version, kind, length, xid = _HEADER.unpack_from(self._unread)
            if length < _HEADER.size or version < ofp.OFP_VERSION or (version > ofp.OFP_VERSION and kind):
                raise ProtocolError("it does not speak OpenFlow 1.3")
            if length > len(self._unread):
                break
            message = bytes(self._unread[:length])
            del self._unread[:length]
            if kind == ofp.OFPT_PACKET_IN and self.name:
                frames.append(bytes(_parse(messages.OFPPacketIn, message).data))
            else:
                self._answer(kind, xid, message)
        return frames

    def hold(self, wanted_until_s: Mapping[Rule, float], now_s: float) -> None:
        """Make these the rules. Each carries its own time-out, so the switch clears them if the controller dies."""
        for rule in [rule for rule in self._installed_until_s if rule not in wanted_until_s]:
            del self._installed_until_s[rule]
            self._modify(rule, ofp.OFPFC_DELETE_STRICT)
        for rule, asked_s in wanted_until_s.items():
            until_s = asked_s - ROUNDING_S
            if self._installed_until_s.get(rule, -math.inf) < min(until_s, now_s + LONGEST_RULE_S / 2):
                life_s = max(math.ceil(min(until_s - now_s, LONGEST_RULE_S)), 1)
                self._installed_until_s[rule] = now_s + life_s
                self._modify(rule, ofp.OFPFC_ADD, hard_timeout=life_s)

    def flood(self, frame: bytes) -> None:
        actions = [messages.OFPActionOutput(ofp.OFPP_FLOOD)]
        self._send(messages.OFPPacketOut(_PROTOCOL, ofp.OFP_NO_BUFFER, ofp.OFPP_CONTROLLER, actions, frame))

    def ping(self) -> None:
        self._send(messages.OFPEchoRequest(_PROTOCOL))

    def _answer(self, kind: int, xid: int, message: bytes) -> None:
        if kind == ofp.OFPT_HELLO:
            self._send(messages.OFPFeaturesRequest(_PROTOCOL))
        elif kind == ofp.OFPT_ECHO_REQUEST:
            self._send(messages.OFPEchoReply(_PROTOCOL, message[_HEADER.size :]), xid)
        elif kind == ofp.OFPT_FEATURES_REPLY and self.name is None:
            self.name = f"{_parse(messages.OFPSwitchFeatures, message).datapath_id:016x}"
            self._start_afresh()
        elif kind == ofp.OFPT_ERROR:
            error = _parse(messages.OFPErrorMsg, message)
            if len(self._errors) < 16 and (codes := (error.type, getattr(error, "code", 0))) not in self._errors:
                self._errors.add(codes)
                log.error("Switch %s refused a message: %s", self.name, ofp.ofp_error_code_to_str(*codes))

    def _start_afresh(self) -> None:
        anywhere = {"table_id": ofp.OFPTT_ALL, "out_port": ofp.OFPP_ANY, "out_group": ofp.OFPG_ANY}
        self._send(messages.OFPFlowMod(_PROTOCOL, COOKIE, 2**64 - 1, command=ofp.OFPFC_DELETE, **anywhere))
        self._modify(Rule(Action.FORWARD), ofp.OFPFC_ADD)

    def _modify(self, rule: Rule, command: int, **options: int) -> None:
        modification = messages.OFPFlowMod(
            _PROTOCOL,
            cookie=0 if rule.action == Action.FORWARD else COOKIE,
            table_id=self._settings.table,
            command=command,
            priority=rule.action,
            out_port=ofp.OFPP_ANY,
            out_group=ofp.OFPG_ANY,
            match=messages.OFPMatch(**dict(rule.match)),
            instructions=self._instructions(rule.action) if command == ofp.OFPFC_ADD else [],
            **options,
        )
        self._send(modification)

    def _instructions(self, action: Action) -> list[Any]:
        goes_on, next_table = action in (Action.FORWARD, Action.COPY), self._settings.next_table
        ports = {Action.COPY: [self._settings.edge_port], Action.TO_CONTROLLER: [ofp.OFPP_CONTROLLER]}.get(action, [])
        if goes_on and next_table is None:
            ports.append(ofp.OFPP_NORMAL)
        outputs = [messages.OFPActionOutput(port, ofp.OFPCML_NO_BUFFER) for port in ports]
        apply = [messages.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, outputs)] if outputs else []
        return [*apply, messages.OFPInstructionGotoTable(next_table)] if goes_on and next_table else apply

    def _send(self, message: Any, xid: int = 0) -> None:
        message.set_xid(xid)
        message.serialize()
        self.unsent += message.buf


def _parse(kind: Any, message: bytes) -> Any:
    try:
        return kind.parser(_PROTOCOL, *_HEADER.unpack_from(message), message)
    except Exception:  # os-ken raises whatever its slicing and unpacking happen to
        raise ProtocolError("it sent a malformed message") from None
