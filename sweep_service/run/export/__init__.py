"""`sweep export`: a winner as a Hugging Face model or adapter, with a model card."""
