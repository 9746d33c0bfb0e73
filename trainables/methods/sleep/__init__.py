"""Sleep (arXiv 2606.03979): memory levels, and the consolidation of each into the next."""
