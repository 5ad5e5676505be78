"""The jobs of predict_digits.py: answers for each file, reports of them, and lessons."""
