"""The language model: its weights, the token tree, and the back ends.
It may import torch, and `algorithm` and the folders that `algorithm` may."""
