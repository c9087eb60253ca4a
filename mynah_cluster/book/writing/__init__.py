"""Join the stored frames into an M4B or into MP3s, and write their subtitles."""
