import re
from pathlib import Path

from quickthorn.meter import records


def test_python_and_compiled_code_have_the_same_constants():
    declared = Path(records.__file__).with_suffix(".pxd").read_text()
    compiled = {name: int(value) for name, value in re.findall(r"^ +([A-Z_0-9]+) = (\d+)\b", declared, re.MULTILINE)}
    ours = {name: value for name, value in vars(records).items() if name in compiled}
    assert {"TCP", "SYN", "HANDSHAKE"} <= ours.keys()
    assert ours.items() <= compiled.items()
