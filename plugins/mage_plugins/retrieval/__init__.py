"""Memories that are searched by embedding."""
