# The frozen lake, in the packs that it was made for.
extends: small/packs
