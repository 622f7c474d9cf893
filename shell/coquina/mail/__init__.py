"""The newest message of a mail thread, without history, signatures and disclaimers."""

from coquina.mail.thread import Thread, newest_message, read_thread

__all__ = ["Thread", "newest_message", "read_thread"]
