"""From config files and flags to typed objects.
It may import `core` and `files`.
"""
