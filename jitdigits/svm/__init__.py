"""What only the SVM needs: its kernel formulas and class pairs, and its tuned engine."""
