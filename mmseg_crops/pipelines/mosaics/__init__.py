"""The work on an orthomosaic, before and after its mask is made."""
