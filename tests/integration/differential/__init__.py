"""Lapse and a real redis-server get the same random commands, and must answer alike."""
