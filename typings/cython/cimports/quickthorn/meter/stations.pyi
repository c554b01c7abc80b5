from quickthorn.meter.stations import *  # noqa: F403
