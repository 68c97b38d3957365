"""Points scorecards: the cards, the scale from score to PD, and how they are counted."""
