"""Share memories through git: `sync` between one person's machines, `team` with colleagues."""
