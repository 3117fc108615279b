"""ROA-CONS and other orderings: cost, search, selection and factors; critical paths."""
