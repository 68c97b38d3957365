"""The reasons for an action, and the changes that would have an applicant approved."""
