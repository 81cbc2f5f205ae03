"""The values boot: serves a small seeded copy of a model, and measures its logits against a reference."""
