"""Executed notebooks as web pages, and stored results as documents."""
