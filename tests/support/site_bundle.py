"""A request model for tests, calibrated on a synthetic site."""

from quickthorn_compile.codegen import build_bundle
from quickthorn_compile.weblog.calibration import calibrate_requests


def calibrated(log, folder, trust=False):
    bundle = folder / "site.qtm"
    build_bundle(calibrate_requests([log], None, trust, None), bundle, targets=["x86_64"])
    return bundle
