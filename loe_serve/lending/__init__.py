"""Lending: the policy file, reasons, recourse, and the review and editing of rules."""
