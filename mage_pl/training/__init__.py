"""The LightningModule, with its losses, updates and ranks.
It may import Lightning, and `inference` and the folders that `inference` may."""
