"""Cartesia's HTTP routes for events and voices. Its messages are in `frontdoor.realtime`."""
