from quickthorn.meter.flow_stat_rows import *  # noqa: F403
