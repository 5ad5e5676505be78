"""The finder: one small convolutional network that says, for each place in a picture, "a 7 is
centred here" or "nothing".

cells.py defines what it sees and says, and network.py and row_layer.py are the network. search.py
runs it over a picture at several sizes, and voting.py turns its answers into symbols, with the help
of context.py. teaching.py labels a user's own digits, and examples.py applies them.
"""
