"""Fairness measures, for selection and for reports."""
