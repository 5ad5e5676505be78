"""What only the CNN needs: its layers, and the list that names them."""
