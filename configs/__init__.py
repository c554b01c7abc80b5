"""Makes these files part of the installed package, in an editable install too."""
