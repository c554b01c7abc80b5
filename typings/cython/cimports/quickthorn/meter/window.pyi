from quickthorn.meter.window import *  # noqa: F403
