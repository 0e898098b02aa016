"""Write, supersede and forget memories."""
