from quickthorn.ipfix.script import *  # noqa: F403
