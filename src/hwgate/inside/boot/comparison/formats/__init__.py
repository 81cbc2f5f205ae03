"""Quantization formats: what a configuration declares, how it rounds, and how its checkpoint is laid out."""
