"""Plots and the HTML report."""

import logging

logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it complains where there is no home
