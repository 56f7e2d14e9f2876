"""Running one pool's jobs on another's slots. Private.

Direct flocking and a gateway are one mechanism. The borrower tells the lender of jobs that have waited. In
the lender's pool a stand-in advertises them as a Scheduler would, so its Negotiator makes every match, and no
slot is ever listed in two pools. The borrower's own Scheduler then claims the slot, across the border.

They differ in whose jobs go, one Scheduler's or a whole pool's, and in their standing there. A direct guest
competes by fair share. A gateway gets only what nobody there wants, for one job at a time.
"""

from gridcondor.flocking._service import Flocking

__all__ = ["Flocking"]
