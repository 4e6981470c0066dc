"""Biasing inside the decoder of a frozen Whisper."""
