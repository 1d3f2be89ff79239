"""From a formula and the sites' columns to one design that all sites agree on."""
