"""A small network that predicts which phrases were spoken."""
