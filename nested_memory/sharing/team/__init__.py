"""Share chosen memories with a team, as the rules and skills that Claude Code already loads."""
