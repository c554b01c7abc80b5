# cython: boundscheck=True, initializedcheck=False
"""A fixed pool of two-way flows, found by hash and queued by age.

Flows that have not become a conversation wait in queues of their own, and a full table takes its room from those.
So a flood of one-packet flows only ever pushes out its own kind.
"""

import os

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.quickthorn.meter.records import (
    CLOSED,
    FRESH,
    NONE,
    OPEN_OTHER,
    OPEN_TCP,
    QUEUES,
    ConstPacketPtr,
    Flow,
    FlowPtr,
    PacketPtr,
    QueueSeconds,
    is_ipv4,
    mix,
    prefetch,
)

from quickthorn.meter.layouts import FLOW
from quickthorn.meter.memory import zeroed

IDLE_TIMEOUT_S = cython.declare(QueueSeconds)
IDLE_TIMEOUT_S[FRESH] = 60
IDLE_TIMEOUT_S[CLOSED] = 5  # for the last ACK, and FINs sent again
IDLE_TIMEOUT_S[OPEN_TCP] = 600
IDLE_TIMEOUT_S[OPEN_OTHER] = 120


class FlowTable:
    def __init__(self, capacity: int, key: int) -> None:
        self.capacity = capacity
        self.flows = zeroed(capacity, FLOW)
        self.buckets = np.full(1 << (2 * capacity - 1).bit_length(), NONE, np.int32)
        self.key = key  # for the small tables beside this one, whose collisions show in results
        # No result depends on a flow's bucket, so not even a replay need have buckets that a capture could aim at.
        self.secret = int.from_bytes(os.urandom(8))
        self.oldest = [NONE, NONE, NONE, NONE]
        self.newest = [NONE, NONE, NONE, NONE]
        self.lengths = [0, 0, 0, 0]
        self.free = NONE
        self.never_used = self.used = self.last_hash = 0
        self.forward = True

    def hash_of(self, packet: ConstPacketPtr) -> cython.uint:
        """The two ends are added, so that both directions get one hash."""
        if is_ipv4(packet.src_hi, packet.src_lo) and is_ipv4(packet.dst_hi, packet.dst_lo):
            ends: cython.ulonglong = mix(self.secret, packet.src_lo << 16 ^ packet.src_port)
            ends += mix(self.secret, packet.dst_lo << 16 ^ packet.dst_port)
        else:
            ends = mix(mix(mix(self.secret, packet.src_hi), packet.src_lo), packet.src_port)
            ends += mix(mix(mix(self.secret, packet.dst_hi), packet.dst_lo), packet.dst_port)
        flow_hash: cython.uint = ends + packet.proto
        return flow_hash

    def fetch_early(self, far_hash: cython.uint, near_hash: cython.uint) -> cython.int:
        """Start loading the bucket of a packet that is far ahead, and the flow of one that is nearer."""
        prefetch(cython.address(self.buckets[far_hash & (len(self.buckets) - 1)]))
        slot: cython.int = self.buckets[near_hash & (len(self.buckets) - 1)]
        flow: FlowPtr = cython.address(self.flows[max(slot, 0)])
        prefetch(flow)
        prefetch(cython.address(flow.sent_bytes))
        prefetch(cython.address(flow.newer))
        return 0

    def find(self, packet: PacketPtr, flow_hash: cython.uint) -> cython.int:
        """The slot of the packet's flow, or NONE. Sets `forward` if the packet goes the way of the flow's first."""
        self.last_hash = flow_hash
        slot: cython.int = self.buckets[self.last_hash & (len(self.buckets) - 1)]
        while slot != NONE:
            flow: FlowPtr = cython.address(self.flows[slot])
            if flow.hash == self.last_hash and flow.proto == packet.proto:
                self.forward = _goes_forward(flow, packet)
                if self.forward or _goes_back(flow, packet):
                    return slot
            slot = flow.next_in_bucket
        return slot

    def add(self, packet: PacketPtr) -> cython.int:
        """A new flow for the packet that was last looked for. There must be room."""
        slot: cython.int = self.free
        if slot == NONE:
            slot = self.never_used
            self.never_used += 1
        else:
            self.free = self.flows[slot].next_in_bucket
        flow: FlowPtr = cython.address(self.flows[slot])
        memset(flow, 0, cython.sizeof(Flow))
        flow.src_hi, flow.src_lo, flow.src_port = packet.src_hi, packet.src_lo, packet.src_port
        flow.dst_hi, flow.dst_lo, flow.dst_port = packet.dst_hi, packet.dst_lo, packet.dst_port
        flow.src_mac, flow.dst_mac = packet.src_mac, packet.dst_mac
        flow.proto = packet.proto
        flow.first_ns = flow.last_ns = packet.time_ns
        flow.activity = NONE
        flow.hash = self.last_hash
        bucket: cython.Py_ssize_t = flow.hash & (len(self.buckets) - 1)
        flow.next_in_bucket = self.buckets[bucket]
        self.buckets[bucket] = slot
        self._enqueue(slot, FRESH)
        self.used += 1
        self.forward = True
        return slot

    def remove(self, slot: cython.int) -> cython.int:
        flow: FlowPtr = cython.address(self.flows[slot])
        bucket: cython.Py_ssize_t = flow.hash & (len(self.buckets) - 1)
        before: cython.int = self.buckets[bucket]
        if before == slot:
            self.buckets[bucket] = flow.next_in_bucket
        else:
            while self.flows[before].next_in_bucket != slot:
                before = self.flows[before].next_in_bucket
            self.flows[before].next_in_bucket = flow.next_in_bucket
        self._dequeue(slot)
        flow.next_in_bucket = self.free
        self.free = slot
        self.used -= 1
        return 0

    def requeue(self, slot: cython.int, queue: cython.int) -> cython.int:
        """Make it the newest of this queue."""
        self._dequeue(slot)
        return self._enqueue(slot, queue)

    def expired(self, tick: cython.uint) -> cython.int:
        """A flow that has been idle for too long, or NONE."""
        queue: cython.int
        for queue in range(QUEUES):
            slot: cython.int = self.oldest[queue]
            if slot != NONE and tick - self.flows[slot].tick > IDLE_TIMEOUT_S[queue]:
                return slot
        return NONE

    def victim_for_new(self) -> cython.int:
        """The flow that must go before another is added, or NONE."""
        if self.used < self.capacity:
            return NONE
        return cython.cast(cython.int, self.oldest[FRESH if self.lengths[FRESH] > self.lengths[CLOSED] else CLOSED])

    def victim_for_open(self) -> cython.int:
        """The conversation that must go before another opens, or NONE. An eighth of the table is kept for new flows."""
        if self.lengths[OPEN_TCP] + self.lengths[OPEN_OTHER] < self.capacity - self.capacity // 8:
            return NONE
        return cython.cast(
            cython.int, self.oldest[OPEN_TCP if self.lengths[OPEN_TCP] > self.lengths[OPEN_OTHER] else OPEN_OTHER]
        )

    def _enqueue(self, slot: cython.int, queue: cython.int) -> cython.int:
        flow: FlowPtr = cython.address(self.flows[slot])
        flow.queue, flow.older, flow.newer = queue, self.newest[queue], NONE
        if flow.older == NONE:
            self.oldest[queue] = slot
        else:
            self.flows[flow.older].newer = slot
        self.newest[queue] = slot
        self.lengths[queue] += 1
        return 0

    def _dequeue(self, slot: cython.int) -> cython.int:
        flow: FlowPtr = cython.address(self.flows[slot])
        if flow.older == NONE:
            self.oldest[flow.queue] = flow.newer
        else:
            self.flows[flow.older].newer = flow.newer
        if flow.newer == NONE:
            self.newest[flow.queue] = flow.older
        else:
            self.flows[flow.newer].older = flow.older
        self.lengths[flow.queue] -= 1
        return 0


@cython.cfunc
@cython.inline
def _goes_forward(flow: FlowPtr, packet: PacketPtr) -> cython.bint:
    differences: cython.ulonglong = (flow.src_hi ^ packet.src_hi) | (flow.src_lo ^ packet.src_lo)
    differences |= (flow.dst_hi ^ packet.dst_hi) | (flow.dst_lo ^ packet.dst_lo)
    differences |= (flow.src_port ^ packet.src_port) | (flow.dst_port ^ packet.dst_port)
    return differences == 0


@cython.cfunc
@cython.inline
def _goes_back(flow: FlowPtr, packet: PacketPtr) -> cython.bint:
    differences: cython.ulonglong = (flow.src_hi ^ packet.dst_hi) | (flow.src_lo ^ packet.dst_lo)
    differences |= (flow.dst_hi ^ packet.src_hi) | (flow.dst_lo ^ packet.src_lo)
    differences |= (flow.src_port ^ packet.dst_port) | (flow.dst_port ^ packet.src_port)
    return differences == 0
