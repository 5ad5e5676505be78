"""From files and arrays to checked images and labels.

containers.py lists the named arrays that a path holds, pairing.py decides which of them belong
together, and conversion.py turns the pixels into bytes. sources.py does these three in order.
"""
