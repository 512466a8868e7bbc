"""Which loci's accelerations follow a trait, judged against control traits. docs/traits.md gives the method."""
