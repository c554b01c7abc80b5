from quickthorn.meter.tap import *  # noqa: F403
