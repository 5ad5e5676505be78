"""Faster stand-ins for the hot kernels of the textbook. Each file stands in for its namesake.

A stand-in is right only while the textbook says what it said when the stand-in was written. So this
table holds each replaced kernel's fingerprint, and after an edit the plain kernel runs instead. If
you make the same edit to both, tests/test_edits.py tells you the new fingerprint.
"""

# The name in the textbook: (the file here that replaces it, its fingerprint).
STAND_INS = {
    "matvec": ("dense", "4395caaa"),
    "matvec_backward": ("dense", "a87b8b13"),
    "sgd_update": ("dense", "c6ab1c6f"),
    "scaled_pixels": ("dense", "fd38702c"),  # of training/per_sample.py
    "conv_forward": ("conv", "81780108"),
    "conv_input_gradient": ("conv", "888b903e"),
    "conv_weight_gradient": ("conv", "98b0a560"),
    "dense_weight_gradient": ("conv", "9fcf4a76"),
    "max_pool": ("pool", "b25c2e04"),
    "max_pool_backward": ("pool", "bb09d91e"),
    "mean_pool": ("pool", "aaeef72d"),
    "mean_pool_backward": ("pool", "3478952e"),
    "brute_force": ("neighbours", "073c27f8"),  # of knn_mnist.py
    "kernel_row": ("smo", "69d04eba"),
    "smo": ("smo", "fe200b31"),  # of svm_mnist.py
}
