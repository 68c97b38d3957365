"""What a lender adds to a model: the policy file, reasons and recourse, and review and editing."""
