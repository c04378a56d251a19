"""What surrounds the training loop: processes, the run's folder, checkpoints, logs and interrupts."""
