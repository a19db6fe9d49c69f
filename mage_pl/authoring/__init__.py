"""For authors of plugins: `mage new`, `mage check` and `mage plugins`.
It may import any folder but `cli`, and torch only inside the checks that need it."""
