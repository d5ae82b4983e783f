"""Mechanical fixes, as changes to the user's files. Each sort has a module, with its own words."""
