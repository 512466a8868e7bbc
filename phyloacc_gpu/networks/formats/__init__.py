"""Files of bi-allelic markers: NEXUS, VCF, FASTA, and the bare lines of PhyloNet's simulator."""
