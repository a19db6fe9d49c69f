"""The shipped agent, as `mage_pl.checkpoints`."""
