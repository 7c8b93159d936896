"""Texts and their spans, as annotation tools export them."""
