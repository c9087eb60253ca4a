"""Speak one text in several voices, languages, rates and volumes, as its SSML asks.

Each run of passages in one style is a *turn*, and is an ordinary worker request that continues the
one before it. So a turn may be for another model, and resumes as any request does.
"""
