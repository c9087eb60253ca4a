"""Spell out numbers, abbreviations and symbols by the rules of each language."""
