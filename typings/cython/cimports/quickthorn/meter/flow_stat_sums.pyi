from quickthorn.meter.flow_stat_sums import *  # noqa: F403
