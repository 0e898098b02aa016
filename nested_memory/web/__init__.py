"""The local page, on which a person sees what Claude believes and corrects it."""
