"""Recourse for a model in which a changeable input feeds a derived feature.

Such an input is *linked*: changing it moves several features at once, so the exact searches, which
move each feature alone, cannot handle it. The other changeable inputs are *free*.

- `ladders` lists the round values that an input may be asked to take.
- `trials` tries many values of some inputs at once, with the real model.
- `advice` keeps the values that one applicant may be advised to move to.
- `search` tries the linked inputs on those values, and leaves the free ones to the exact search.
"""
