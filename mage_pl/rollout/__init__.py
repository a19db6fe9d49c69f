"""Plays meta-episodes, in text, for whoever answers.
It may import `core`, `files` and `config`."""
