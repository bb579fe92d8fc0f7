"""The row binlog of MySQL and MariaDB.

It is decoded here, and not by mysql-replication, which alters values without a word: zero dates
and empty sets become NULL, the year 0000 becomes 1900, and an ENUM's Latin-1 label becomes empty.
"""
