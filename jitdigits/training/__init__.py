"""What the networks share in training: history, schedules, augmentation, the trainers, metrics."""
