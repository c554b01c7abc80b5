from quickthorn.meter.decode import *  # noqa: F403
