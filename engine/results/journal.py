"""The name of a paper account's journal, apart so that `status` starts without pandas."""

JOURNAL = "account.sqlite"
