"""Fine-tuning, the one trainer, and metrics."""
