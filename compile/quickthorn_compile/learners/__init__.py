"""The learners: one catalogue, how each is fitted, and how it becomes a bundle."""
