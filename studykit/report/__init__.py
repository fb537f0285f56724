"""Figures, tables, claims and the index page."""
