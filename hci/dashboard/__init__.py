"""Terminal dashboard for monitoring and controlling a hub."""

from hci.dashboard.app import Dashboard

__all__ = ["Dashboard"]
