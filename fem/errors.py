class StructureError(ValueError):
    """A structure cannot be built or solved. The message names the cause and the fix."""
