"""What the networks share. base.py has their class, and dense_network.py and layered_network.py
its two kinds: one that steps through single images, and one that is a list of layers.

    a script's loop       per_sample.py calls it, and runner.py chooses its engine
    a list of layers      layers.py, layer_list.py, workspace.py and minibatch.py
    what a network holds  weights.py, own.py, progress.py and kept.py
"""
