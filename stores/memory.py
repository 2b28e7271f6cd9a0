"""The app's one `Memory`. Set it up here, or with `FACTKEEP_*` lines in `.env`."""

from factkeep import Memory

memory = Memory()
