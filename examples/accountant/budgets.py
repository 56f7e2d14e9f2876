"""An Accountant for a site that sells time: whoever has spent their budget waits for everyone who has not.

    gridcontainer up --service examples/accountant/budgets.py:Accountant

`gridcontainer userprio USER --reset-usage` gives a user their budget again.
"""

from gridcondor import accountant

CPU_HOURS = {"guest@example.org": 0}
USUAL_CPU_HOURS = 1000
PENALTY = 1e6


class Accountant(accountant.Accountant):
    def priority(self, account):
        spent = account.weighted_seconds >= 3600 * CPU_HOURS.get(account.name, USUAL_CPU_HOURS)
        return super().priority(account) * (PENALTY if spent else 1)
