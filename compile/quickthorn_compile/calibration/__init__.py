"""Fits a bundle to one site, from that site's own unlabelled traffic."""
