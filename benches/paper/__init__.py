"""The experiments of the RDC paper, sections 5.1 to 5.4. See docs/paper.md."""
