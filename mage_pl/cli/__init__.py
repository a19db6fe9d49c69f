"""The `mage` command.
It may import any folder, and torch only inside the commands that need it."""
