"""Two example imputers: one wraps scikit-learn, and one wraps Bioconductor."""
