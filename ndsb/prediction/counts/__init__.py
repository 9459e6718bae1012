"""Each sample's counts and concentrations."""
