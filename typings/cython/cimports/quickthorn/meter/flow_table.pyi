from quickthorn.meter.flow_table import *  # noqa: F403
