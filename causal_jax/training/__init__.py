"""The protocol that methods follow, the one loop, presets, selection rules and checkpoints."""
