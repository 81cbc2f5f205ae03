"""The pytest plugin that `exec --gpu` and `test --gpu` load into a user's own tests."""
