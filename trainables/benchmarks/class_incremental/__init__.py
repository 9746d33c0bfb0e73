"""Class-incremental text classification: CLINC, Banking77 and DBpedia."""
