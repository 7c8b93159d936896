"""Saving models as JSON and arrays. docs/saving.md describes the format."""
