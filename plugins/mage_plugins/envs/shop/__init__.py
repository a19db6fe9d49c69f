"""The parts of WebShop."""
