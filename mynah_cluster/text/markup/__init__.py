"""Interpret the elements of SSML and HTML that change what is spoken, or how."""
