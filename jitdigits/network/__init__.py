"""What the networks share. base.py has their class, and dense_network.py and layered_network.py
its two kinds: one that steps through single images, and one that is a list of layers."""
