"""The ad attributes that a subscriber chose, as an event carries them."""

from collections.abc import Sequence

from gridcondor.classad import ClassAd, from_json_object, to_json_object

MAX_PROJECTION = 200


def chosen_attributes(ad: ClassAd, names: Sequence[str]) -> ClassAd:
    """An expression gives way to its value where it has one, since the rest of the ad does not come along."""
    chosen = from_json_object(to_json_object(ad, names))
    for name in list(chosen):
        if isinstance(value := ad.evaluate(name), str | int | float):
            chosen[name] = value
    return chosen
