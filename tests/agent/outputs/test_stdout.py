import threading

from quickthorn.alert import Device
from quickthorn.outputs.stdout import readable
from quickthorn.outputs.writer import MAX_LINES, BackgroundWriter
from tests.support.agent import make_alert


def test_a_name_from_the_network_cannot_steer_the_terminal():
    line = readable(make_alert(device=Device("10.0.0.1", None, "cam\x1b[2J\n", "victim")), colour=False)
    assert line.isprintable()
    assert r"cam\x1b[2J\n (victim)" in line


def test_a_reader_that_stalls_costs_lines_and_not_time(caplog):
    reader, written = threading.Event(), []
    writer = BackgroundWriter("the pipe", lambda line: reader.wait() and written.append(line))
    lines = [b"%d" % number for number in range(MAX_LINES + 100)]
    for line in lines:
        writer.write(line)
    reader.set()
    writer.close()
    assert writer.dropped in (99, 100)
    assert len(written) + writer.dropped == len(lines)
    assert written == sorted(written, key=int)
    assert caplog.text.count("missing from the pipe") == 1
