from quickthorn.meter.conversation import *  # noqa: F403
