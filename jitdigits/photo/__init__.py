"""From a picture to its digits. Start with reader.py.

finder/ is the network that finds and reads them; ../training_scenes is what it has learnt from.
connected/ cuts a picture up for a classifier instead. lines.py puts what either found in order.
"""
