"""From a picture to its digits. Start with reader.py.

finder/ is the network that finds and reads them, and scenes/ renders what it learns from.
connected/ cuts a picture up for a classifier instead. lines.py puts what either found in order.
"""
