"""The exact search for a rule set's reasons and recourse.

The rule that declined an applicant is not the whole reason, because every approving rule that
failed is part of it too. So the search asks which features would have to change for the policy to
approve. Such a set of features is a *fix*. A fix is *minimal* if no smaller part of it is a fix.
The reasons are the features of the minimal fixes.

Read the modules in this order:

1. `boxes` cuts each feature into *cells*, within which no clause changes its answer. A *box* allows
   some cells of each feature, such as "income > 3000, debt <= 40 and any age".
2. `approval` lists boxes that together hold exactly the applicants whom the policy approves. This
   is the slow step, and it runs once for a model.
3. `moves` looks at one feature of an applicant. It finds the boxes that the value lies outside,
   and the nearest value inside each of them.
4. `fixes` combines the features. To enter a box, the applicant must change exactly the features
   that lie outside it, so each box gives one fix. The minimal ones are kept and ranked.
5. `search` has the features ordered by `weighing`, and says what to do when there is no fix.

For example, take an applicant with an income of 2000, a debt of 70 and no home, and three boxes:

    approved box                              features outside it
    A  income > 3000 and debt <= 40           income, debt
    B  income > 6000                          income
    C  debt <= 20 and the home is owned       debt, home

A's fix is not minimal, because B's is a part of it. So the minimal fixes are {income} and
{debt, home}, and the reasons are income, debt and home.

Two kinds of set are stored as the bits of an integer, so that one `&` or `|` handles a whole set.
A `Box` has a bit for each cell. A `BoxSet` has a bit for each approved box.
"""
