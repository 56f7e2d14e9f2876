"""The event log, an outbox that commits with the changes it describes, and its subscribers. Private."""

from gridcontainer.events._courier import consumer_of, without_credentials
from gridcontainer.events._current import current_message
from gridcontainer.events._log import GAP, Event, EventLog
from gridcontainer.events._outside import Outside, Unusable
from gridcontainer.events._payloads import Payloads, written
from gridcontainer.events._recorder import Recorder
from gridcontainer.events._subscription import Subscription
from gridcontainer.events._subscriptions import Subscriptions, cause_of_end
from gridcontainer.events._terms import Form, QuerySource, Terms
from gridcontainer.events._topics import (
    DIALECTS,
    MEMBERSHIP,
    Pattern,
    notifiable_data,
    parse_topics,
    spell_topic,
    topics_of,
    usual_topics,
)

__all__ = [
    "DIALECTS",
    "GAP",
    "MEMBERSHIP",
    "Event",
    "EventLog",
    "Form",
    "Outside",
    "Pattern",
    "Payloads",
    "QuerySource",
    "Recorder",
    "Subscription",
    "Subscriptions",
    "Terms",
    "Unusable",
    "cause_of_end",
    "consumer_of",
    "current_message",
    "notifiable_data",
    "parse_topics",
    "spell_topic",
    "topics_of",
    "usual_topics",
    "without_credentials",
    "written",
]
