"""Wang-Landau chains over gene trees, states and rates."""
