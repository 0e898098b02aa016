"""What the user does about what is told: mark it wrong, mute it, review it, and undo that."""
