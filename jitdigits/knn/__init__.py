"""What only KNN needs: its shortlists, and the index of its tuned engine."""
