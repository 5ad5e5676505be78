"""What only KNN needs: the index of its tuned engine."""
