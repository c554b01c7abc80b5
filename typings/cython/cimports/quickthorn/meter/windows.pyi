from quickthorn.meter.windows import *  # noqa: F403
