"""The web UI, in which a person sees what Claude believes and corrects it."""
