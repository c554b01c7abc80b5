"""`quickthorn bench`: what a bundle and the whole agent cost on this device."""
