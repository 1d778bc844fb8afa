"""Column types that behave alike on SQLite, PostgreSQL and MySQL."""

from sqlalchemy import BigInteger, Integer, LargeBinary, String, Text
from sqlalchemy.dialects import mysql

MYSQL = ("mysql", "mariadb")

SERIAL = BigInteger().with_variant(Integer, "sqlite")  # only INTEGER becomes SQLite's row id
DIGEST = LargeBinary().with_variant(mysql.BINARY(16), *MYSQL)
# MySQL would otherwise compare without case, and "Shop" would purge "shop".
LABEL = String(128).with_variant(mysql.VARCHAR(128, charset="utf8mb4", collation="utf8mb4_bin"), *MYSQL)
LARGE_TEXT = Text().with_variant(mysql.LONGTEXT(charset="utf8mb4"), *MYSQL)
LARGE_BYTES = LargeBinary().with_variant(mysql.LONGBLOB(), *MYSQL)
