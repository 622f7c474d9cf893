"""The shell's loggers. Neither may be given an input or a reply, masked or not."""

import logging

log = logging.getLogger("coquina")
waiting_log = logging.getLogger("coquina.waiting")
