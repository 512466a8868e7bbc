"""From the user's files to problems and a stream of loci."""
