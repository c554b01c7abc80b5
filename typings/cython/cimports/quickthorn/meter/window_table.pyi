from quickthorn.meter.window_table import *  # noqa: F403
