"""Who may run past a cap. See docs/guide/lending.md."""
