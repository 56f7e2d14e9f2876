"""Thin adapters that spell the hosting model in the dialect of each standard. Private."""

from gridcontainer.ports import ogsi, wsn, wsrf

ADAPTERS = (*ogsi.ADAPTERS, *wsrf.ADAPTERS, *wsn.ADAPTERS)
