"""Reads a trace with Perfetto's own definitions, and prints its slices and counters as JSON."""

import json
import sys
import zlib
from collections import defaultdict
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent


def packets(data):
    for packet in Trace.FromString(data).packet:
        if packet.HasField("compressed_packets"):
            yield from packets(zlib.decompress(packet.compressed_packets))
        else:
            yield packet


names, tracks, stacks, latest = {}, {}, defaultdict(list), defaultdict(int)
slices, counters, notes = [], [], []
for packet in packets(Path(sys.argv[1]).read_bytes()):
    names.update((entry.iid, entry.name) for entry in packet.interned_data.event_names)
    if packet.HasField("track_descriptor"):
        track = packet.track_descriptor
        tracks[track.uuid] = "thread" if track.HasField("thread") else track.name
    event, at = packet.track_event, packet.timestamp
    stack = stacks[event.track_uuid]
    if event.type in (TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_SLICE_END):
        assert at >= latest[event.track_uuid], "the slices of a track do not nest"
        latest[event.track_uuid] = at
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        stack.append(
            {
                "name": names[event.name_iid],
                "track": tracks[event.track_uuid],
                "parent": stack[-1]["name"] if stack else None,
                "start": at,
                "from": next(iter(event.flow_ids), None),
                "to": next(iter(event.terminating_flow_ids), None),
            }
        )
    elif event.type == TrackEvent.TYPE_SLICE_END:
        slices.append(stack.pop() | {"end": at})
    elif event.type == TrackEvent.TYPE_COUNTER:
        counters.append(event.counter_value)
    elif event.type == TrackEvent.TYPE_INSTANT:
        notes.append(event.name)
assert not any(stacks.values()), "a slice never ends"
found = {"count": len(slices), "slices": slices[:5000], "counters": counters, "notes": notes}
json.dump(found, sys.stdout)
