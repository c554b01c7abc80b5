"""The workstation commands, which join `quickthorn` through entry points."""
