# The OpenSpiel adapter, on Leduc poker. For another game, start from small/connect_four.
extends: small/leduc
